"""What `compile="auto"` compiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim
from nn import functional
from optim.training import compile_policy

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


@pytest.fixture
def compiled_steps(monkeypatch):
    """Record every function that is compiled, and make 12 steps a long run."""
    functions, compile = [], ag.compile
    monkeypatch.setattr(compile_policy, "MIN_COMPILED_STEP_COUNT", 12)
    monkeypatch.setattr(ag, "compile", lambda f: functions.append(compile(f)) or functions[-1])
    return functions


def test_auto_does_not_probe_compiler_for_short_run(monkeypatch):
    monkeypatch.setattr(compile_policy, "has_compiler", lambda: pytest.fail("LLVM was loaded"))
    assert not run_fit(*make_model_and_optimizer(), epochs=1).compiled


def test_auto_compiles_long_run_including_last_partial_batch(compiled_steps):
    def train_model(**kwargs):
        model, optimizer = make_model_and_optimizer(optim.schedules.cosine(0.05, 12), dropout=0.2)
        kwargs |= {"metrics": [nn.accuracy], "validation": (X, Y), "penalty": nn.L1(0.01)}
        return run_fit(model, optimizer, epochs=6, max_grad_norm=1.0, **kwargs)

    auto, eager = train_model(), train_model(compile=False)
    assert auto.compiled and not eager.compiled and [step.traces for step in compiled_steps] == [2]
    assert_allclose(list(auto.values()), list(eager.values()), rtol=1e-4)


def test_auto_skips_short_run_and_user_code(compiled_steps):
    calls = []
    run_fit(*make_model_and_optimizer(), epochs=5)
    run_fit(
        *make_model_and_optimizer(),
        loss=lambda *pair: calls.append(1) or functional.cross_entropy(*pair),
        epochs=9,
    )
    model = nn.Sequential(nn.Linear(3, 3), lambda x: calls.append(1) or x)
    run_fit(model, optim.SGD(model.parameters()), epochs=9)
    assert not compiled_steps and len(calls) == 36


def test_auto_compiles_open_ended_run_once_long_and_limits_shapes(compiled_steps):
    data = [(X[:size], Y[:size]) for size in range(2, 8)]
    assert not run_fit(*make_model_and_optimizer(), data, stop=lambda run: run.epoch == 1).compiled
    assert run_fit(*make_model_and_optimizer(), data, stop=lambda run: run.epoch == 4).compiled
    assert [step.traces for step in compiled_steps] == [3]


def test_auto_gives_up_when_hyperparameter_keeps_changing(compiled_steps):
    def increase_momentum(run):
        run.optimizer.momentum = run.epoch / 40

    auto, eager = (
        run_fit(
            *make_model_and_optimizer(optimizer_class=optim.SGD),
            epochs=24,
            batch_size=None,
            callbacks=increase_momentum,
            compile=compile,
        )
        for compile in ("auto", False)
    )
    assert auto["loss"] == pytest.approx(eager["loss"], 1e-5) and compiled_steps[0].traces == 7


def test_auto_compiles_user_subclass_only_if_it_declares_is_pure(compiled_steps):
    class Subclass(nn.Linear):
        pass

    class PureSubclass(nn.Linear):
        is_pure = True

    for layer_class, expected in ((Subclass, False), (PureSubclass, True)):
        model = layer_class(3, 3)
        assert run_fit(model, optim.SGD(model.parameters()), epochs=9).compiled == expected


def test_auto_compiles_engine_functions_as_layers(compiled_steps):
    model = nn.Sequential(nn.Linear(3, 3), ag.softplus, np.sin)
    assert run_fit(model, optim.SGD(model.parameters()), epochs=9).compiled
