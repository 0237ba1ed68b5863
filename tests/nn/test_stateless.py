"""`functional_call`, compared with PyTorch and with finite differences."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_core as ag
import nn
from autograd_core.errors import GradientLossError

from .state.holders import NAMED_HOLDERS, UNNAMED_HOLDERS

X = np.array([[1.0, 2.0], [3.0, 5.0], [-1.0, 0.5]])
GLOBAL_LAYER = nn.Linear(2, 1)


@pytest.fixture(params=["eager", "compiled"])
def prepare(request):
    return ag.compile if request.param == "compiled" else lambda function: function


def make_tied_model(library):
    first, last = library.Linear(2, 2), library.Linear(2, 2)
    last.weight = first.weight
    return library.Sequential(first, library.BatchNorm1d(2), library.Tanh(), last)


@pytest.mark.parametrize("training", [True, False])
def test_second_order_gradients_match_pytorch(prepare, training, rng):
    torch = pytest.importorskip("torch")
    model = make_tied_model(nn).astype(np.float64).train(training)
    torch_model = make_tied_model(torch.nn).double().train(training)
    before = model.state_dict()
    torch_model.load_state_dict({key: torch.tensor(value) for key, value in before.items()})

    def compute_adapted_loss(state):
        def compute_loss(state):
            return (nn.functional_call(model, state, X) ** 2).sum()

        gradients = ag.grad(compute_loss)(state)
        return compute_loss({key: state[key] - 0.1 * gradients[key] for key in state})

    def compute_torch_loss(state):
        return (torch.func.functional_call(torch_model, state, torch.tensor(X)) ** 2).sum()

    function = prepare(ag.grad(compute_adapted_loss))
    for _ in range(2):
        state = {"3.weight": rng.normal(size=(2, 2)), "1.bias": rng.normal(size=2)}
        leaves = {key: torch.tensor(value, requires_grad=True) for key, value in state.items()}
        steps = torch.autograd.grad(compute_torch_loss(leaves), leaves.values(), create_graph=True)
        adapted = {key: leaves[key] - 0.1 * step for key, step in zip(leaves, steps, strict=True)}
        compute_torch_loss(adapted).backward()
        for key, gradient in function(state).items():
            assert_allclose(gradient.tolist(), leaves[key].grad, rtol=1e-8)
    assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("name", [*NAMED_HOLDERS, *UNNAMED_HOLDERS])
def test_gradient_reaches_indirectly_held_layer(name, prepare):
    layer = nn.Linear(2, 1)
    if name in NAMED_HOLDERS:
        make_model, path = NAMED_HOLDERS[name]
        model = make_model(layer)
    else:
        model, path = UNNAMED_HOLDERS[name](layer), "layer"
        model.layer = layer
    gradient = ag.grad(lambda w: nn.functional_call(model, {f"{path}.weight": w}, X).sum())
    assert_allclose(prepare(gradient)(np.ones((1, 2))), [X.sum(0)])


def test_recurrent_layer_matches_finite_differences(rng):
    model = nn.GRU(2, 2, dtype=np.float64)
    ag.check_grad(
        lambda w: nn.functional_call(model, {"weight_hh_l0": w}, X)[0].sum(),
        rng.normal(size=(6, 2)),
    )


def test_compiled_call_sees_changes_to_omitted_parameters():
    layer = nn.Linear(2, 1)
    function = ag.compile(lambda w: nn.functional_call(layer, {"weight": w}, X))
    for bias in (1.0, 2.0):
        layer.bias.assign(bias)
        assert_equal(np.asarray(function(np.zeros((1, 2))).tolist()), bias)


def test_backward_reaches_state_and_omitted_parameters():
    layer, weight = nn.Linear(2, 1), ag.variable([[1.0, 1.0]])
    nn.functional_call(layer, {"weight": weight * 2}, X).sum().backward()
    assert_equal((weight.grad, layer.weight.grad, layer.bias.grad), ([2 * X.sum(0)], None, [3]))
    nn.functional_call(layer, dict(layer.named_parameters()), X).sum().backward()
    assert_equal(layer.weight.grad, [X.sum(0)])


def test_forward_sees_substitutes_and_stores_nothing_in_module():
    class Penalized(nn.Module):
        def __init__(self):
            self.weight, self.outputs = nn.Parameter(1.0), []

        def forward(self, *, state):
            self.last = state * nn.L2(1.0)(self)
            self.outputs.append(self.last)
            return self.last

    model, outputs = Penalized(), []
    model.register_forward_hook(lambda *args: outputs.append(args[2].item() * model.weight.item()))
    assert ag.grad(lambda w: nn.functional_call(model, {"weight": w}, state=2))(3.0) == 12
    assert (outputs, model.outputs, hasattr(model, "last")) == ([54], [], False)


def test_other_threads_see_the_original_during_the_call():
    class Pausing(nn.Linear):
        def forward(self, x, barrier):
            barrier.wait()
            barrier.wait()
            return super().forward(x)

    layer, barrier = Pausing(1, 1, bias=False), Barrier(2, timeout=30)
    expected = layer.state_dict()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(nn.functional_call, layer, {"weight": [[7.0]]}, [1.0], barrier)
        barrier.wait()
        actual = layer.state_dict()
        barrier.wait()
    assert future.result().item() == 7
    assert_equal(actual, expected)


def test_invalid_state_raises():
    model, weight = make_tied_model(nn), np.ones((2, 2))
    for state, message in [
        ({"0.wieght": weight}, "misspelling"),
        ({"0.weight": weight[0]}, "has shape"),
        ({"0.weight": weight, "3.weight": 2 * weight}, "different values"),
        ({"0.weight": ag.variable(weight), "3.weight": ag.variable(weight)}, "Remove one"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.functional_call(model, state, X)
    assert_equal(nn.functional_call(model, model.state_dict(), X).numpy(), model(X).numpy())
    with pytest.raises(TypeError, match="named_parameters"):
        nn.functional_call(model, model.parameters(), X)


def test_reading_replaced_parameter_through_global_raises():
    model = nn.Sequential(GLOBAL_LAYER, lambda y: y * GLOBAL_LAYER.bias)
    with pytest.raises(GradientLossError, match="global variable"):
        nn.functional_call(model, {"0.bias": [1.0]}, X)
