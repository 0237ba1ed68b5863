"""Layers and losses match PyTorch in float64, over several steps from the same weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from ..cases import LOSSES, PYTORCH_LAYERS, draw_input, flatten_outputs, make_factory

torch = pytest.importorskip("torch")


def assert_matches_torch(actual, expected):
    actual = actual.numpy() if isinstance(actual, ag.Tensor) else actual
    assert (actual.shape, actual.dtype) == (expected.shape, expected.detach().numpy().dtype)
    assert_allclose(actual, expected.detach().numpy(), rtol=1e-9, atol=1e-11)


def make_model_pair(make_module):
    torch.manual_seed(0)
    model, torch_model = make_module(nn).astype(np.float64), make_module(torch.nn).double()
    assert list(model.state_dict()) == list(torch_model.state_dict())
    model.load_state_dict({name: value.numpy() for name, value in torch_model.state_dict().items()})
    return model, torch_model


def train_both(model, torch_model, step_results):
    """Compare and train on each item of `step_results`: one list of flatten_outputs per model."""
    optimizers = (
        optim.SGD(model.parameters(), lr=0.1),
        torch.optim.SGD(torch_model.parameters(), lr=0.1),
    )
    for results in step_results:
        for actual, expected in zip(*results, strict=True):
            assert_matches_torch(actual, expected)
        for optimizer, ys in zip(optimizers, results, strict=True):
            optimizer.zero_grad()
            sum(((y - 0.5) ** 2).mean() for y in ys).backward()
            optimizer.step()
    for name, value in model.state_dict().items():
        assert_matches_torch(value, torch_model.state_dict()[name])


@pytest.mark.parametrize("make_module, shape", PYTORCH_LAYERS)
def test_layer_matches_pytorch(make_module, shape, rng):
    model, torch_model = make_model_pair(make_module)

    def generate_results():
        for training in (True, True, True, False):
            x = draw_input(shape, rng)
            yield (
                flatten_outputs(model.train(training)(x)),
                flatten_outputs(torch_model.train(training)(torch.tensor(x))),
            )

    train_both(model, torch_model, generate_results())


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize(
    "shape, reduction",
    [((9, 3), "mean"), ((9, 3), "sum"), ((4, 3, 3), "none"), ((4, 3, 3), "mean")],
)
@pytest.mark.parametrize("name, kwargs, activation_name, draw_target", LOSSES)
def test_loss_matches_pytorch(name, kwargs, activation_name, draw_target, shape, reduction, rng):
    axis = (1,) if activation_name == "LogSoftmax" else ()
    model, torch_model = make_model_pair(
        lambda library: library.Sequential(
            library.Linear(3, 3), getattr(library, activation_name)(*axis)
        )
    )
    reduction = "batchmean" if (name, reduction) == ("KLDivLoss", "sum") else reduction
    torch_kwargs = {k: torch.tensor(v) if np.ndim(v) else v for k, v in kwargs.items()}
    loss = getattr(nn, name)(**kwargs, reduction=reduction)
    torch_loss = getattr(torch.nn, name)(**torch_kwargs, reduction=reduction)
    assert list(loss.state_dict()) == list(torch_loss.state_dict())

    def generate_results():
        for _ in range(3):
            x, y = rng.normal(size=shape), draw_target(rng, shape)
            expected = torch_loss(torch_model(torch.tensor(x)), torch.tensor(y))
            yield [loss(model(x), y) * 0.05], [expected * 0.05]

    train_both(model, torch_model, generate_results())


@pytest.mark.parametrize("name, hidden", [("RNN", 4), ("GRU", 4), ("LSTM", 4), ("LSTM", 16)])
def test_recurrent_layer_with_lengths_and_state_matches_pytorch(name, hidden, rng):
    model, torch_model = make_model_pair(
        make_factory(name, 3, hidden, 2, batch_first=True, bidirectional=True)
    )
    packing, lengths = torch.nn.utils.rnn, [2, 6, 1]

    def generate_results():
        for _ in range(3):
            x, state = rng.normal(size=(3, 6, 3)), rng.normal(size=(2, 4, 3, hidden))
            x[0, 2:] = np.nan
            format_state = tuple if name == "LSTM" else lambda components: components[0]
            packed = packing.pack_padded_sequence(torch.tensor(x), lengths, True, False)
            y, final_state = torch_model(packed, format_state(torch.tensor(state)))
            expected = packing.pad_packed_sequence(y, batch_first=True)[0], final_state
            yield (
                flatten_outputs(model(x, format_state(state), lengths=lengths)),
                flatten_outputs(expected),
            )

    train_both(model, torch_model, generate_results())


@pytest.mark.parametrize("size, counts", [(2, (5, 4)), ((3, 2), (1, 8)), (2, (7, 3))])
def test_fractional_pooling_matches_pytorch_for_same_draws(size, counts, rng):
    x = rng.normal(size=(2, 3, 8, 9))
    ag.seed(1)
    actual = nn.FractionalMaxPool2d(size, counts)(x)
    ag.seed(1)
    draws = ag.random.random((2, 2, 3))[::-1].transpose(1, 2, 0).copy()
    assert_matches_torch(
        actual,
        torch.nn.FractionalMaxPool2d(size, counts, _random_samples=torch.tensor(draws))(
            torch.tensor(x)
        ),
    )


@pytest.mark.parametrize(
    "make_module",
    [
        make_factory("Conv2d", 20, 30, 3),
        make_factory("ConvTranspose2d", 20, 30, 3, groups=2),
        make_factory("GRU", 60, 50, bias=False),
        make_factory("Embedding", 60, 50),
    ],
)
def test_initial_standard_deviation_matches_pytorch(make_module):
    actual, expected = make_module(nn).parameters()[0], next(make_module(torch.nn).parameters())
    assert actual.dtype == np.float32
    assert actual.data.std() == pytest.approx(expected.std().item(), rel=0.1)


def test_named_layers_have_pytorch_keys():
    from collections import OrderedDict

    model, _ = make_model_pair(
        lambda library: library.Sequential(OrderedDict(a=library.Linear(1, 2), b=library.PReLU()))
    )
    assert model["b"] is model[1]
