"""Fingerprints: a checkpoint of a different configuration is rejected."""

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_equal

import nn
import optim
from nn import functional
from optim import schedules, stop
from optim.training.fingerprint import fingerprint_object
from optim.training.library_callables import find_library_fingerprint

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


class ShufflingLoader:
    def __init__(self, x, y):
        order = np.random.default_rng().permutation(len(x))
        self.x, self.y = x[order], y[order]

    def __iter__(self):
        yield self.x, self.y


def test_mismatched_checkpoint_is_neither_resumed_nor_overwritten(path):
    def attempt_resume(model=None, optimizer_class=optim.Adam, lr=0.05, **kwargs):
        model = model or make_model_and_optimizer()[0]
        before = model.state_dict()
        try:
            run_fit(
                model,
                optimizer_class(model.parameters(), lr),
                checkpoint=path,
                **{"epochs": 3, **kwargs},
            )
        except ValueError:
            assert_equal(model.state_dict(), before)
            raise

    attempt_resume(epochs=1)
    content = path.read_bytes()
    for kwargs, message in [
        (
            {"model": nn.MLP([3, 9, 3])},
            r"0.weight is float32\[8, 3\] in the file, but float32\[9, 3\]",
        ),
        (
            {"model": nn.MLP([3, 8, 3], nn.Tanh)},
            "layer 1 is ReLU in the file, but Tanh in this run",
        ),
        (
            {"model": nn.MLP([3, 8, 3], np.sin)},
            "layer 1 is ReLU in the file, but sin.* in this run",
        ),
        ({"loss": lambda *pair: 2 * nn.functional.cross_entropy(*pair)}, "the loss"),
        ({"model": nn.MLP([3, 8, 3]).astype(np.float64)}, "float64"),
        ({"optimizer_class": optim.AdamW}, "Adam in the file, but AdamW in this run"),
        ({"lr": 0.01}, "lr of group 0 is 0.05 in the file, but 0.01 in this run"),
        ({"lr": schedules.cosine(0.05, 9)}, r"cosine\(0.05, 9, 0.0\) from 0.05 in this run"),
        ({"loss": nn.HingeLoss()}, "the loss"),
        ({"penalty": nn.L2(0.1)}, "the penalty"),
        ({"batch_size": 8}, "batch_size"),
        ({"data": (X, Y[::-1])}, "the data"),
        ({"validation": (X, Y)}, "the validation data"),
        ({"metrics": [nn.accuracy]}, "what is recorded"),
    ]:
        with pytest.raises(ValueError, match=f"different configuration.*{message}"):
            attempt_resume(**kwargs)
        assert path.read_bytes() == content
    weights = safetensors.numpy.save(make_model_and_optimizer()[0].state_dict())
    for other, message in [
        (content[:-9], "truncated"),
        (weights, "not a checkpoint"),
        (b"hi", "not"),
    ]:
        path.write_bytes(other)
        with pytest.raises(ValueError, match=message):
            attempt_resume()
        assert path.read_bytes() == other


@pytest.mark.parametrize(
    "make_kwargs",
    [
        lambda n: {"penalty": lambda model: n * nn.L2(1)(model)},
        lambda n: {"penalty": lambda model, strength=n: nn.L2(strength)(model)},
        lambda n: {"penalty": [lambda m: nn.L1(1)(m), lambda m: nn.L2(1)(m)][n]},
        lambda n: {"data": nn.data.batches(X, Y, shuffle=bool(n))},
        lambda n: {"data": nn.data.batches(X, Y, drop_last=bool(n))},
        lambda n: {"data": nn.data.batches(X, Y, transform=lambda x: x + n)},
        lambda n: {"data": ShufflingLoader(X + n, Y)},
        lambda n: {"stop": stop.no_improvement(9, "loss", mode=["min", "max"][n])},
    ],
)
def test_next_run_of_sweep_does_not_resume_previous(path, make_kwargs):
    run_fit(*make_model_and_optimizer(), epochs=1, checkpoint=path, **make_kwargs(0))
    with pytest.raises(ValueError, match="different configuration"):
        run_fit(*make_model_and_optimizer(), epochs=2, checkpoint=path, **make_kwargs(1))
    assert (
        run_fit(*make_model_and_optimizer(), epochs=2, checkpoint=path, **make_kwargs(0)).epochs
        == 2
    )


def test_loss_that_counts_its_calls_keeps_its_fingerprint(path):
    call_count = 0

    def compute_loss(logits, labels):
        nonlocal call_count
        call_count += 1
        if call_count == 4:
            raise KeyboardInterrupt
        return nn.functional.cross_entropy(logits, labels)

    assert (
        run_fit(*make_model_and_optimizer(), loss=compute_loss, epochs=3, checkpoint=path).epochs
        == 1
    )
    assert run_fit(
        *make_model_and_optimizer(), loss=compute_loss, epochs=3, checkpoint=path
    ) == run_fit(*make_model_and_optimizer(), epochs=3)


@pytest.mark.parametrize("name", functional.__all__)
def test_library_function_has_fixed_fingerprint(name):
    """Otherwise, editing the function would invalidate checkpoints. See `file_format.py`."""
    function = getattr(functional, name)
    assert isinstance(function, np.ufunc) or find_library_fingerprint(function) is not None


def test_library_fingerprint_does_not_depend_on_function_name(monkeypatch):
    monkeypatch.setattr(schedules.compute_cosine_decay, "__name__", "renamed")
    monkeypatch.setattr(functional.mse_loss, "__name__", "renamed")
    assert fingerprint_object(schedules.cosine(0.5, 4)) == "cosine(0.5, 4, 0.0)"
    assert fingerprint_object(functional.mse_loss) == "mse_loss()"
