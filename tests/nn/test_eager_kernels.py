"""Whole models, large enough that eager mode runs natively and threads share the kernels."""

import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from autograd_core.arrays import eager_kernels
from autograd_core.ops.nn import activations, convolution_plan, linear, pooling


def make_image_model(nn):
    return nn.Sequential(
        *(nn.Conv2d(3, 21, 3, padding=1), nn.BatchNorm2d(21), nn.LeakyReLU(0.1), nn.AvgPool2d(2)),
        *(nn.Conv2d(21, 36, 3, stride=2, bias=False), nn.GroupNorm(4, 36), nn.Tanh()),
        *(nn.ConvTranspose2d(36, 12, 4, stride=2, groups=2), nn.ELU(), nn.MaxPool2d(3, 2)),
        *(nn.Flatten(), nn.Linear(300, 7)),
    )


def make_sequence_model(nn):
    return nn.Sequential(
        *(nn.LayerNorm(45), nn.Linear(45, 130), nn.GELU(), nn.Linear(130, 70, bias=False)),
        *(nn.Softmax(-1), nn.Linear(70, 45), nn.Sigmoid()),
    )


IMAGE_SHAPE, SEQUENCE_SHAPE = (9, 3, 23, 23), (11, 53, 45)


def run_forward_and_backward(model, x):
    y = model(x)
    (y**3).sum().backward()
    return y


@pytest.fixture
def native_modules(monkeypatch):
    """The modules whose kernels have returned a result without running their Python function."""
    modules, compiler = set(), eager_kernels._compiler

    def run_and_record(kernel, args):
        function = kernel.function.func if isinstance(kernel.function, partial) else kernel.function
        executed_code, previous_profiler = set(), sys.getprofile()
        sys.setprofile(lambda frame, event, argument: executed_code.add(frame.f_code))
        try:
            result = compiler(kernel, args)
        finally:
            sys.setprofile(previous_profiler)
        if hasattr(function, "__code__") and function.__code__ not in executed_code:
            modules.add(sys.modules[function.__module__])
        return result

    was_enabled = eager_kernels.are_eager_kernels_enabled()
    monkeypatch.setattr(eager_kernels, "_compiler", run_and_record)
    yield modules
    ag.set_eager_kernels(was_enabled)


@pytest.mark.parametrize(
    "make_model, shape, expected_modules",
    [
        (make_image_model, IMAGE_SHAPE, {convolution_plan, pooling, linear}),
        (make_sequence_model, SEQUENCE_SHAPE, {activations, linear}),
    ],
    ids=["images", "sequences"],
)
def test_native_kernels_run_and_match_numpy(
    make_model, shape, expected_modules, native_modules, rng
):
    model, x = make_model(nn), rng.normal(size=shape).astype("f4")

    def compute_results(use_kernels):
        ag.set_eager_kernels(use_kernels)  # it also resets each kernel's shortcut to its programs
        native_modules.clear()
        for parameter in model.parameters():
            parameter.grad = None
        y = run_forward_and_backward(model, x)
        return y.numpy(), [parameter.grad for parameter in model.parameters()]

    compute_results(True)  # traces the kernels
    actual, actual_gradients = compute_results(True)
    assert native_modules >= expected_modules
    expected, expected_gradients = compute_results(False)
    assert native_modules == set()

    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    scale = max(abs(gradient).max() for gradient in expected_gradients)
    for gradient, reference in zip(actual_gradients, expected_gradients, strict=True):
        assert_allclose(gradient, reference, rtol=1e-3, atol=1e-5 * scale)


@pytest.mark.parametrize("transform", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    "make_model, shape",
    [(make_image_model, IMAGE_SHAPE), (make_sequence_model, SEQUENCE_SHAPE)],
    ids=["images", "sequences"],
)
def test_outputs_and_gradients_match_pytorch(make_model, shape, transform, rng):
    torch = pytest.importorskip("torch")
    model, torch_model = make_model(nn), make_model(torch.nn).double()
    torch_model.load_state_dict({name: torch.tensor(x) for name, x in model.state_dict().items()})
    x = rng.normal(size=shape).astype("f4")

    actual = transform(run_forward_and_backward)(model, x)
    expected = run_forward_and_backward(torch_model, torch.tensor(x).double())
    assert_allclose(actual.numpy(), expected.detach(), rtol=1e-4, atol=1e-5)
    scale = max(abs(parameter.grad).max().item() for parameter in torch_model.parameters())
    for parameter, reference in zip(model.parameters(), torch_model.parameters(), strict=True):
        assert_allclose(parameter.grad, reference.grad, rtol=1e-3, atol=1e-5 * scale)


def test_nan_discarded_after_native_relu_reaches_no_gradient(rng):
    x = ag.variable(rng.normal(size=(90, 90)).astype("f4"))
    with np.errstate(invalid="ignore"):
        np.where(x > 0, nn.functional.gelu(np.sqrt(x).relu()), 0).sum().backward()
    assert np.isfinite(x.grad).all()
    assert np.array_equal(x.grad > 0, x.data > 0)
