import numpy as np

import autograd_core as ag
import nn
import optim

from .helpers import parse_nodes


def test_names_come_from_containers_attributes_and_callers():
    class Neuron:
        pass

    neuron, table, named = Neuron(), {"k": ag.variable(2.0)}, ag.variable(1.0, "explicit")
    neuron.w = [ag.variable(1.0)]
    data, scale = np.array([3.0, 4.0]), ag.Tensor(2.0)

    def draw_in_callee(result):
        return ag.draw(result)

    titles = parse_nodes(
        draw_in_callee((neuron.w[0] * table["k"] * named * scale * data).sum())
    ).keys()
    assert {"neuron.w[0]", "table['k']", "explicit", "data", "scale"} < titles


def test_constant_is_not_named_after_other_array_of_same_shape():
    other = np.array([1.0, 2.0])
    assert "other" not in parse_nodes(ag.draw(ag.variable(1.0) * (other + 1)))


def test_parameters_keep_paths_and_values_after_update():
    model = nn.Sequential(nn.Linear(1, 1), nn.Tanh())
    model[0].bias.assign(0.25)
    loss = model([[1.0]]).sum()
    loss.backward()
    optim.SGD(model.parameters(), lr=1).step()
    assert "0.25" in parse_nodes(ag.draw(loss))["0.bias"].lines


def test_duplicate_names_are_numbered():
    first, second = ag.variable(2.0, "w"), ag.variable(5.0, "w")
    assert ag.derive(first * second**2, second).formula == "2*w_2*w"


def test_names_are_found_beside_an_instance_of_a_class_without_a_module():
    # Pyodide's `js` is such an instance. `type` takes the module from the caller's globals.
    proxy = eval("type('JsProxy', (), {})", {})()
    assert not hasattr(type(proxy), "__module__")
    weight = ag.variable(1.0)
    assert "weight" in ag.derive(weight**2, weight).formula
