"""The `Device` interface: a new device needs no change to the engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from autograd_core.arrays import device as device_module

from .third_device import Buffer, BufferDevice

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])


@pytest.fixture(autouse=True)
def _register_buffer_device(monkeypatch):
    monkeypatch.setattr(device_module, "_devices", dict(device_module._devices))
    device_module.register_device(BufferDevice())
    yield
    device_module.devices_by_type.clear()


def overwrite_elements(x):
    y = x * 2
    y[[0, 0], [1, 1]] = x[1, :2] ** 2
    return (y * y).sum()


OBJECTIVES = {
    "elementwise": lambda x: (np.tanh(x) * x + X).mean(),
    "matmul": lambda x: ((x @ x.T) ** 2).sum(),
    "gather": lambda x: (x[[0, 0, 1], 1:] ** 3).sum(),
    "mask": lambda x: np.where(x > 0, x**3, 0).sum(),
    "assignment": overwrite_elements,
    "labels": lambda x: ag.cross_entropy(x, np.array([2, 0])),
    "recompute": ag.recompute(lambda x: (np.sin(x) * x).sum()),
    "transfer": lambda x: ((x * x).to("cpu") ** 2).sum(),
}


@pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)
def test_registered_device_matches_cpu_to_second_order(objective):
    def compute_results(device):
        x = ag.variable(X, device=device)
        y = objective(x)
        (first_order,) = ag.gradients(y, [x], create_graph=True)
        (second_order,) = ag.gradients((first_order * first_order).sum(), [x])
        y.backward()
        results = [first_order, second_order, ag.Tensor(x.grad)]
        assert {result.device for result in results} == {device}
        return [result.numpy() for result in (y, *results)]

    for actual, expected in zip(compute_results("buffer"), compute_results("cpu"), strict=True):
        assert_allclose(actual, expected, atol=1e-12)


def test_tensor_holds_native_array_of_registered_device():
    x = ag.variable(X, device="buffer")
    (x * x).sum().backward()
    assert type(x.data) is type(x.grad) is type(ag.zeros(2, device="buffer").data) is Buffer
    assert "device='buffer'" in repr(x) and x.tolist() == X.tolist()
    assert type(ag.grad(lambda x: (x * x).sum())(Buffer(X))) is Buffer


def test_module_runs_on_registered_device():
    model = nn.MLP([3, 4, 2])
    expected = model(X).numpy()
    y = model.to("buffer")(X)
    y.sum().backward()
    assert_allclose(y.numpy(), expected, rtol=1e-5)
    assert {type(parameter.grad) for parameter in model.parameters()} == {Buffer}


def test_errors_name_registered_device():
    x = ag.Tensor(X, device="buffer")
    with pytest.raises(ValueError, match="on 'cpu' and another operand is on 'buffer'"):
        x + ag.Tensor(X)
    with pytest.raises(ValueError, match="'cpu' or 'cuda' or 'buffer', not 'tpu'"):
        x.to("tpu")
    with pytest.raises(ValueError, match="label 3 is out of range"):
        ag.cross_entropy(x, ag.Tensor([3, 0], device="buffer"))
    with pytest.raises(ag.CompileError, match="'buffer'"):
        ag.compile(lambda x: x * 2)(x)


def test_device_data_that_user_no_longer_holds_is_not_copied():
    weights = ag.variable(np.ones(100), device="buffer")
    weights.data
    y = ag.variable(np.ones(100), device="buffer") * weights
    assert y.node.saved[1].native is weights._value
