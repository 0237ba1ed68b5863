"""Every layer, loss and optimizer trains on the GPU as on the CPU, with no synchronization."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from ..nn.cases import (
    EXTRA_LAYERS,
    LOSSES,
    PYTORCH_LAYERS,
    compute_square_loss,
    draw_input,
    draw_labels,
)
from . import fake_cupy

OPTIMIZER_FACTORIES = [
    lambda p: optim.SGD(p, 0.05),
    lambda p: optim.SGD(p, 0.05, momentum=0.9, dampening=0.1, weight_decay=0.1),
    lambda p: optim.SGD(p, optim.schedules.exponential(0.1, 0.9), momentum=0.9, nesterov=True),
    lambda p: optim.Adagrad(p, lr_decay=0.1),
    lambda p: optim.RMSprop(p, momentum=0.5, centered=True),
    lambda p: optim.Adadelta(p),
    lambda p: optim.Adam(p, amsgrad=True),
    lambda p: optim.AdamW([{"params": p[:1], "lr": 0.1}, {"params": p[1:]}]),
    lambda p: optim.DeltaBarDelta(p),
]


def assert_gpu_matches_cpu(
    make_module,
    loss,
    draw_batch,
    make_optimizer=OPTIMIZER_FACTORIES[0],
    before_step=lambda model: None,
):
    """Train for three steps on each device. The first batch is passed as NumPy arrays."""

    def run_training(device):
        ag.seed(0)
        model, rng = make_module().astype(np.float64).to(device), np.random.default_rng(0)
        optimizer, losses = make_optimizer(model.parameters()), []
        fake_cupy.synchronizations.clear()
        for step in range(3):
            data = [ag.Tensor(x, device=device) if step else x for x in draw_batch(rng)]
            optimizer.zero_grad()
            losses.append(loss(model, *data))
            losses[-1].backward()
            before_step(model)
            optimizer.step()
        assert fake_cupy.synchronizations == []
        assert {x.device for x in (*losses, *model.parameters(), *model.buffers())} == {device}
        return {"losses": losses, **model.state_dict(), **optimizer.state_dict()}

    expected, actual = run_training("cpu"), run_training("cuda")
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(actual[name], value, rtol=1e-8, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("make_module, shape", PYTORCH_LAYERS + EXTRA_LAYERS)
def test_layer_on_gpu_matches_cpu(make_module, shape):
    assert_gpu_matches_cpu(
        lambda: make_module(nn),
        lambda model, x: compute_square_loss(model(x)),
        lambda rng: [draw_input(shape, rng)],
    )


@pytest.mark.parametrize(
    "name, kwargs, activation_name, draw_target",
    [*LOSSES, ("HingeLoss", {}, "Identity", draw_labels)],
)
@pytest.mark.parametrize(
    "convert_target", [lambda y: y, lambda y: y if ag.Tensor is type(y) else list(y)]
)
def test_loss_on_gpu_matches_cpu(name, kwargs, activation_name, draw_target, convert_target):
    def compute_loss(model, x, y):
        return getattr(nn, name)(**kwargs).to(model[0].weight.device)(model(x), convert_target(y))

    assert_gpu_matches_cpu(
        lambda: nn.Sequential(nn.Linear(3, 3), getattr(nn, activation_name)()),
        compute_loss,
        lambda rng: (rng.normal(size=(9, 3)), draw_target(rng, (9, 3))),
    )


@pytest.mark.parametrize(
    "penalty", [nn.ElasticNet(0.1, 2), nn.SparseActivation(0.1), nn.SparseActivation(0.1, 0.05)]
)
def test_penalty_on_gpu_matches_cpu(penalty):
    probe = nn.Probe if isinstance(penalty, nn.SparseActivation) else nn.Identity
    assert_gpu_matches_cpu(
        lambda: nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), probe(), nn.Linear(4, 3)),
        lambda model, x: compute_square_loss(model(x)) + penalty(model),
        lambda rng: [rng.normal(size=(5, 3))],
    )


def test_padded_sequences_on_gpu_match_cpu():
    assert_gpu_matches_cpu(
        lambda: nn.GRU(2, 3, bidirectional=True),
        lambda model, x, lengths: compute_square_loss(model(x, lengths=lengths)),
        lambda rng: (rng.normal(size=(4, 3, 2)), rng.integers(0, 5, 3)),
    )


def assert_classifier_matches_cpu(**kwargs):
    assert_gpu_matches_cpu(
        lambda: nn.Sequential(nn.Flatten(), nn.MLP([200, 100, 3])),
        lambda model, x, y: nn.functional.cross_entropy(model(x), y),
        lambda rng: (rng.normal(size=(9, 2, 100)), draw_labels(rng, (9, 3))),
        **kwargs,
    )


@pytest.mark.parametrize("make_optimizer", OPTIMIZER_FACTORIES)
def test_optimizer_on_gpu_matches_cpu(make_optimizer):
    assert_classifier_matches_cpu(make_optimizer=make_optimizer)


@pytest.mark.parametrize(
    "clip",
    [
        lambda model: optim.clip_grad_norm(model.parameters(), 0.1),
        lambda model: optim.clip_grad_norm(model.parameters(), 0.01, np.inf),
        lambda model: optim.clip_grad_value(model.parameters(), 0.01),
    ],
)
def test_clipping_on_gpu_matches_cpu(clip):
    assert_classifier_matches_cpu(before_step=clip)


def test_calls_and_transfers_do_not_grow_with_batch_size(monkeypatch, synchronizations):
    model = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2))
    model.to("cuda")
    wrap_result, transfer = Mock(wraps=fake_cupy._wrap_result), Mock(wraps=fake_cupy.array)
    monkeypatch.setattr(fake_cupy, "_wrap_result", wrap_result)
    monkeypatch.setattr(fake_cupy, "array", transfer)

    def measure_cost(count):
        x = ag.variable(np.ones((count, 1, 32, 32), np.float32), device="cuda")
        model.zero_grad()
        wrap_result.reset_mock(), transfer.reset_mock()
        model(x).sum().backward()
        arrays = [call.args[0] for call in transfer.call_args_list]
        return wrap_result.call_count, sum(x.size for x in arrays if type(x) is np.ndarray)

    assert measure_cost(128) == measure_cost(2)


def test_float32_stays_float32(rng):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.MaxPool2d(2))
    y = model.to("cuda")(rng.integers(0, 256, (2, 1, 6, 6), np.uint8))
    y.sum().backward()
    assert {y.dtype, *[p.grad.dtype for p in model.parameters()]} == {np.dtype(np.float32)}


def test_module_on_gpu_accepts_array_like_input(rng):
    x = rng.normal(size=(2, 3))
    model = nn.Sequential(nn.Flatten(), nn.Linear(3, 2))
    expected, frame = model(x).numpy(), pytest.importorskip("pandas").DataFrame(x)
    for data in (x, x.tolist(), frame, np.asfortranarray(x), ag.Tensor(x, device="cuda").data):
        assert_allclose(model.to("cuda")(data).numpy(), expected, rtol=1e-5)


def test_list_input_is_transferred_only_for_builtin_layers():
    class Custom(nn.Identity):
        pass

    assert nn.Identity().to("cuda")([1.0]).device == "cuda"
    assert type(Custom().to("cuda")([1.0])) is list
    assert Custom().to("cuda")(np.ones(1)).device == "cuda"
    assert type(Custom().to("cuda").to("cpu")(np.ones(1))) is np.ndarray


def test_functions_take_numpy_weights(rng):
    x, weight, f = rng.normal(size=(4, 3)), rng.normal(size=(3, 3)), nn.functional

    def compute_results(x):
        return [
            f.linear(x, weight, weight[0]),
            f.prelu(x, weight[0]),
            f.drop_connect(x, weight, training=False),
            f.batch_norm(x, None, None, weight[0], weight[1], training=True),
            f.group_norm(x, 1, weight[0], weight[1]),
            f.layer_norm(x, 3, weight[0], weight[1]),
            f.embedding(x.argmax(1), weight),
            f.conv1d(x, np.ones((2, 4, 2))),
            f.mse_loss(x, weight[[0, 1, 2, 0]].tolist()),
            f.nll_loss(x, [0, 1, 2, 0], abs(weight[0])),
            nn.entropy(x.softmax()),
        ]

    results = compute_results(ag.Tensor(x, device="cuda")), compute_results(ag.Tensor(x))
    for actual, expected in zip(*results, strict=True):
        assert actual.device == "cuda"
        assert_allclose(actual, expected, rtol=1e-9)
