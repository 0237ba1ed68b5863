"""Checkpoints: a resumed run equals an uninterrupted one."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_core as ag
import nn
import optim
from optim.training import compile_policy, loop, step_runner

from ..helpers import (
    make_model_and_optimizer,
    run_fit,
)
from .random_setups import make_random_setup
from .resumable_run import train_resumable


class CrashAtStep:
    def __init__(self, step):
        self.step = step

    def after_step(self, run):
        if run.steps == self.step:
            raise SystemExit


@pytest.mark.parametrize("compile, crash_steps", [(False, [3, 7, 11, 17]), (True, [13])])
def test_crashed_run_resumes_bitwise_identically(compile, crash_steps, path):
    for step in crash_steps:
        with pytest.raises(SystemExit):
            train_resumable(path, [CrashAtStep(step)], compile)
    expected = train_resumable(None, compile=compile)
    assert expected[1] < 6  # so the best weights came from the file
    assert_equal(train_resumable(path, compile=compile), expected)
    assert_equal(
        train_resumable(path, [CrashAtStep(19)], compile), expected
    )  # a finished run takes no more steps


def test_process_killed_during_save_resumes_bitwise_identically(path):
    program = """
import os, sys
from tests.optim.training.resumable_run import train_resumable
saves = []
def exit_during_fourth_save(descriptor):
    saves.append(descriptor)
    if len(saves) == 4:
        os.ftruncate(descriptor, 100)
        os._exit(9)
os.fsync = exit_during_fourth_save
train_resumable(sys.argv[1])
"""
    root = Path(__file__).parents[3]
    assert subprocess.run([sys.executable, "-c", program, path], cwd=root).returncode == 9
    epochs = []
    assert_equal(
        train_resumable(path, [lambda run: epochs.append(run.epoch)]), train_resumable(None)
    )
    assert epochs == [4, 5, 6]


@pytest.mark.parametrize("optimizer_class", [optim.Adam, optim.HessianFree])
def test_run_can_be_extended_with_new_or_same_objects(optimizer_class, path):
    def decay_learning_rate(run):
        run.optimizer.lr *= 0.9

    def extend_run(components, epochs, checkpoint=path):
        history = run_fit(
            *components, epochs=epochs, checkpoint=checkpoint, callbacks=[decay_learning_rate]
        )
        return history, components[0].state_dict()

    components = make_model_and_optimizer(optimizer_class=optimizer_class)
    extend_run(components, 1), extend_run(components, 2)
    assert_equal(
        extend_run(make_model_and_optimizer(optimizer_class=optimizer_class), 3),
        extend_run(make_model_and_optimizer(optimizer_class=optimizer_class), 3, None),
    )


def test_parameter_outside_model_is_resumed(path):
    def extend_run(epochs, checkpoint=path):
        model, temperature = make_model_and_optimizer()[0], ag.variable(np.float32(1))
        optimizer = optim.Adam([*model.parameters(), temperature], lr=0.1)
        loss = lambda logits, y: nn.functional.cross_entropy(logits / temperature, y)
        return run_fit(model, optimizer, loss=loss, epochs=epochs, checkpoint=checkpoint)

    extend_run(1)
    assert extend_run(3) == extend_run(3, None)


def test_unwritable_path_is_rejected_before_training(tmp_path):
    with pytest.raises(OSError, match="not a file"):
        run_fit(
            *make_model_and_optimizer(), epochs=1, checkpoint=tmp_path, callbacks=[CrashAtStep(1)]
        )


def test_load_takes_best_weights_from_checkpoint(path):
    expected = train_resumable(path)[2]
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    assert_equal(nn.load(model, path).state_dict(), expected)


@pytest.mark.parametrize("has_callback", [False, True])
@pytest.mark.parametrize("saved_epochs", [1, 4, 6])
def test_auto_compiles_same_steps_wherever_run_is_resumed(
    path, monkeypatch, saved_epochs, has_callback
):
    monkeypatch.setattr(compile_policy, "MIN_COMPILED_STEP_COUNT", 6)

    def anneal_dropout(run):
        run.model[2].p = 0.5 / run.epoch

    def train_model(epochs, **kwargs):
        model, optimizer = make_model_and_optimizer(dropout=0.2)
        callbacks = [anneal_dropout] if has_callback else []
        history = run_fit(model, optimizer, epochs=epochs, callbacks=callbacks, **kwargs)
        return dict(history), history.compiled, model.state_dict()

    train_model(saved_epochs, checkpoint=path)
    assert_equal(train_model(9, checkpoint=path), train_model(9))


def test_run_stopped_by_callback_continues_once_callbacks_change(path):
    def make_stop_callback(epoch):
        return lambda run: run.epoch == epoch and run.stop()

    runs = [[make_stop_callback(2)], [make_stop_callback(2)], [make_stop_callback(3)], []]
    histories = [
        run_fit(*make_model_and_optimizer(), epochs=5, callbacks=callbacks, checkpoint=path)
        for callbacks in runs
    ]
    assert [history.epochs for history in histories] == [2, 2, 3, 5]
    assert histories[-1] == run_fit(*make_model_and_optimizer(), epochs=5)


class StopAtStep:
    def __init__(self, step):
        self.step = step

    def after_step(self, run):
        if run.steps == self.step:
            run.stop()


class SamplingLoader:
    """It has no length, and the rows of a batch depend on the draws for all earlier ones."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        remaining = np.arange(len(self.x))
        while len(remaining):
            rows, remaining = np.split(ag.random.permutation(remaining), [6])
            yield self.x[rows], self.y[rows]


@pytest.mark.parametrize("compile, steps", [(False, [3, 4, 5, 7, 11, 17]), (True, [8])])
def test_run_stopped_within_epochs_resumes_bitwise_identically(compile, steps, path):
    for step in steps:
        stopped = train_resumable(path, [StopAtStep(step)], compile)
        assert_equal(train_resumable(path, [StopAtStep(step)], compile), stopped)
    assert_equal(train_resumable(path, compile=compile), train_resumable(None, compile=compile))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FIT_SEED_COUNT", 16))))
def test_random_setup_resumes_from_random_interruptions(seed, path):
    rng, setup = np.random.default_rng(seed), make_random_setup(seed)
    x, y = setup.data
    data = [
        setup.data,
        nn.data.batches(x, y, 6, transform=nn.Dropout(0.2)),
        SamplingLoader(x, y),
        list(nn.data.batches(x, y, 6, shuffle=False)),
    ][seed % 4]

    def train_model(checkpoint, *callbacks):
        model = nn.Sequential(nn.Dropout(0.1), setup.make_model(0))
        optimizer = optim.Adam(model.parameters(), lr=0.05)
        rule = optim.stop.no_improvement(9) | optim.stop.weights_settled(0)
        kwargs = {"epochs": 3, "batch_size": 6, "stop": rule, "compile": seed % 7 == 0}
        kwargs |= {"checkpoint": checkpoint, "callbacks": callbacks, **setup.kwargs}
        history = run_fit(model, optimizer, data, setup.loss, **kwargs)
        return history, model.state_dict(), optimizer.state_dict(), ag.random.random()

    for step in np.unique(rng.integers(1, 3 * len(x) // 6 + 1, size=3)).tolist():
        with suppress(SystemExit):
            train_model(path, [StopAtStep, StopAtStep, CrashAtStep][rng.integers(3)](step))
    assert_equal(train_model(path), train_model(None))


@pytest.mark.parametrize("compile", [False, True])
def test_time_limit_shorter_than_epoch_makes_progress(compile, path, monkeypatch):
    monkeypatch.setattr(loop, "POLL_SECONDS", -1.0)
    monkeypatch.setattr(step_runner, "MAX_NATIVE_CALL_SECONDS", 0)
    monkeypatch.setattr(optim.Run, "seconds", property(lambda run: run.steps))

    def train_model(seconds, checkpoint=path):
        model, optimizer = make_model_and_optimizer(dropout=0.2)
        kwargs = {"stop": optim.stop.after_seconds(seconds), "checkpoint": checkpoint}
        history = run_fit(model, optimizer, epochs=2, batch_size=10, compile=compile, **kwargs)
        return history, model.state_dict(), optimizer.state_dict()

    assert [train_model(seconds)[2]["Adam.0.0.steps"] for seconds in (2, 2, 4, 8)] == [2, 2, 4, 8]
    assert_equal(train_model(99), train_model(99, None))
