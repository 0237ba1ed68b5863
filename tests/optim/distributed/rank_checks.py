"""Checks that every rank runs: `mpiexec -n 2 python rank_checks.py [names]`.

The oracle is the same training with an unwrapped optimizer on the global batch, in one process.
"""

import os
import pickle
import sys
from copy import deepcopy
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from pytest import raises

import autograd_core as ag
import nn
import optim
from nn import functional
from tests.optim.training.random_setups import make_random_setup

CHECKS = {}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(41, 4))  # in batches of 5, the shards are uneven and the last has one row
LABELS = RNG.integers(3, size=41)
VALUES = RNG.normal(size=(41, 3))
PADDED = np.where(np.arange(41) % 5 < 2, -1, LABELS)[:40]  # all of rank 0's rows are ignored


def register_check(function):
    CHECKS[function.__name__] = function
    return function


def make_mlp(seed=0, *hidden_layers):
    ag.seed(seed)
    return nn.Sequential(nn.Linear(4, 6), *hidden_layers, nn.Tanh(), nn.Linear(6, 3)).astype(
        np.float64
    )


def make_sgd(parameters):
    """Unlike Adam, it is sensitive to the scale of the gradient."""
    return optim.SGD(parameters, lr=0.02, momentum=0.9, weight_decay=0.01)


def assert_close(actual, expected, tolerance=1e-9):
    assert actual.keys() == expected.keys()
    for key in actual:
        assert_allclose(actual[key], expected[key], rtol=tolerance, atol=tolerance, err_msg=key)


def assert_identical_on_ranks(arrays):
    for other in COMM.allgather(arrays):
        assert_close(arrays, other, 0)


def run_fit(model, data=(X, LABELS), loss=None, make_optimizer=make_sgd, **kwargs):
    optimizer = optim.DataParallel(make_optimizer(model.parameters()))
    kwargs = {"epochs": 2, "batch_size": 5, "progress": False, **kwargs}
    return optim.fit(model, loss or nn.CrossEntropyLoss(), optimizer, data, **kwargs)


def assert_fit_matches_single_process(
    data=(X, LABELS),
    loss=None,
    make_model=make_mlp,
    make_optimizer=make_sgd,
    tolerance=1e-9,
    **kwargs,
):
    kwargs = {"epochs": 2, "batch_size": 5, "progress": False, **kwargs}
    loss, reference = loss or nn.CrossEntropyLoss(), make_model(0)
    expected = optim.fit(reference, loss, make_optimizer(reference.parameters()), data, **kwargs)
    model = make_model(RANK)  # so the ranks start with different weights and random streams
    history = run_fit(model, data, loss, make_optimizer, **kwargs)
    assert_close(model.state_dict(), reference.state_dict(), tolerance)
    assert_close(history, expected, tolerance)
    assert (history.stopped, history.compiled) == (expected.stopped, expected.compiled)
    assert_identical_on_ranks(model.state_dict() | history)


def compute_median_margin(outputs, labels):
    """This metric is not an average of its values on the shards."""
    return np.median(outputs[np.arange(len(labels)), labels] - outputs.mean(1))


def compute_rmse(outputs, targets):
    return functional.mse_loss(outputs, targets).sqrt()


class TwoHeads(nn.Module):
    def __init__(self, seed):
        self.body = make_mlp(seed)

    def forward(self, x, scale):
        y = self.body(x) * scale
        return y, {"size": (y**2).reshape(-1)}


class Centering(nn.Module):
    """It computes across the examples of a batch, and does not declare that."""

    def forward(self, x):
        return x - x.mean(0)


class Recomputed(nn.Module):
    def __init__(self, seed):
        self.body = make_image_model(seed)

    def forward(self, x):
        return ag.recompute(self.body)(x)


def make_image_model(seed):
    return make_mlp(seed, nn.Unflatten(1, (2, 3, 1)), nn.BatchNorm2d(2), nn.Flatten())


class Loader:
    def __iter__(self):
        for rows in np.split(ag.random.permutation(41), [7, 8, 20]):
            yield X[rows], LABELS[rows]


def make_grouped_adamw(parameters):
    groups = [{"params": parameters[:1], "weight_decay": 0.0}, {"params": parameters[1:3]}]
    return optim.AdamW(groups, lr=optim.schedules.cosine(0.05, 12))


def change_hyperparameters(run):
    run.optimizer.lr /= 2
    run.batch_size += 2


VALIDATION_KWARGS = {
    "validation": (X[:9], LABELS[:9]),
    "metrics": [nn.accuracy, compute_median_margin],
}
WEIGHTED_LOSS = nn.CrossEntropyLoss([1.0, 5.0, 0.5], ignore_index=-1, label_smoothing=0.1)
EAGER_AND_COMPILED_CASES = {
    "metrics_penalty_and_clipping": {
        **VALIDATION_KWARGS,
        "penalty": nn.L2(0.1),
        "max_grad_norm": 0.7,
    },
    "sum": {"loss": nn.CrossEntropyLoss(reduction="sum"), "penalty": nn.L1(0.1)},
    "weighted_and_ignored": {"data": (X[:40], PADDED), "loss": WEIGHTED_LOSS, "shuffle": False},
    "user_loss": {"data": (X, VALUES), "loss": compute_rmse, "validation": (X[:3], VALUES[:3])},
    "batch_norm": {
        **VALIDATION_KWARGS,
        "make_model": lambda seed: make_mlp(seed, nn.BatchNorm1d(6), nn.Tanh(), nn.BatchNorm1d(6)),
    },
    "batch_norm_with_single_row_shards": {
        "make_model": lambda seed: make_mlp(seed, nn.BatchNorm1d(6, momentum=None, eps=0.1)),
        "batch_size": 2,
    },
    "batch_norm_2d": {"make_model": make_image_model, "loss": nn.HingeLoss(reduction="sum")},
    "user_batch_statistics": {"make_model": lambda seed: make_mlp(seed, Centering())},
    "ignored_batch": {
        "data": (X, np.where(np.arange(41) // 5 == 1, -1, LABELS)),
        "loss": WEIGHTED_LOSS,
        "metrics": [nn.accuracy, compute_median_margin],
        "shuffle": False,
    },
    "groups_and_schedule": {"make_optimizer": make_grouped_adamw},
}
EAGER_CASES = {
    "one_example_at_a_time": {"batch_size": 1},
    "full_batch": {"batch_size": None, "penalty": nn.L2(0.1)},
    "float32": {"make_model": lambda seed: make_mlp(seed).astype(np.float32), "tolerance": 1e-5},
    "partial_loss": {"loss": partial(functional.cross_entropy, reduction="sum")},
    "weighted_probabilities": {
        "data": (X, np.eye(3)[LABELS]),
        "loss": nn.CrossEntropyLoss([1.0, 5.0, 0.5]),
    },
    "weights_by_row": {
        "data": (X, VALUES > 0),
        "loss": nn.BCEWithLogitsLoss(abs(VALUES)),
        "batch_size": None,
    },
    "several_inputs_and_outputs": {
        "data": (X, X[:, :1], VALUES),
        "make_model": TwoHeads,
        "loss": lambda out, y: compute_rmse(out[0], y) + out[1]["size"].max(),
    },
    "activation_penalty": {
        "make_model": lambda seed: make_mlp(seed, nn.Probe()),
        "penalty": nn.SparseActivation(0.1),
    },
    "mean_activation_penalty": {
        "make_model": lambda seed: make_mlp(seed, nn.Sigmoid(), nn.Probe()),
        "penalty": nn.SparseActivation(0.1, target=0.2),
    },
    "untracked_batch_norm": {
        **VALIDATION_KWARGS,
        "make_model": lambda seed: make_mlp(
            seed, nn.BatchNorm1d(6, affine=False, track_running_stats=False)
        ),
    },
    "batches": {"data": nn.data.batches(X, LABELS, batch_size=7, transform=nn.Dropout(0.2))},
    "list_of_batches": {"data": [(X[:3], LABELS[:3]), (X[3:], LABELS[3:])]},
    "loader": {"data": Loader(), "validation": Loader()},
    "changed_hyperparameters": {"callbacks": [change_hyperparameters], "epochs": 3},
    "early_stopping": {
        "validation": (X, (LABELS + 1) % 3),
        "epochs": 30,
        "stop": optim.stop.no_improvement(2),
    },
}
for name, kwargs in (EAGER_AND_COMPILED_CASES | EAGER_CASES).items():
    CHECKS[f"fit_{name}"] = partial(assert_fit_matches_single_process, **kwargs)
for name, kwargs in EAGER_AND_COMPILED_CASES.items():
    CHECKS[f"compiled_fit_{name}"] = partial(
        assert_fit_matches_single_process, **kwargs, compile=True
    )


# ---- Custom loops ----


def assert_loop_matches_single_process(wrap, clip, make_model=make_mlp):
    def train_model(model, optimizer, batches):
        @wrap
        def step(x, y):
            optimizer.zero_grad()
            loss = functional.cross_entropy(model(x), y)
            loss.backward()
            if clip:
                clip(model.parameters(), 0.2)
            optimizer.step()
            return optimizer.average(loss) if hasattr(optimizer, "rank") else loss.item()

        losses = []
        for _ in range(2):  # at the last batch, rank 1 traces again and rank 0 does not
            losses += [step(x, y) for x, y in batches(nn.data.batches(X[:23], LABELS[:23], 6))]
            optimizer.lr = 0.05
        return model.state_dict() | {"losses": losses}

    reference = make_model(0)
    expected = train_model(reference, make_sgd(reference.parameters()), iter)
    model = make_model(RANK)
    optimizer = optim.DataParallel(make_sgd(model.parameters()))
    actual = train_model(model, optimizer, optimizer.shards)
    assert_close(actual, expected)
    assert_identical_on_ranks(actual)


for clip in (None, optim.clip_grad_norm, optim.clip_grad_value):
    suffix = f"_with_{clip.__name__}" if clip else ""
    CHECKS[f"loop{suffix}"] = partial(assert_loop_matches_single_process, lambda step: step, clip)
    CHECKS[f"compiled_loop{suffix}"] = partial(assert_loop_matches_single_process, ag.compile, clip)


@register_check
def check_batch_norm_in_custom_loop_uses_global_batch():
    for wrap in (lambda step: step, ag.compile):
        assert_loop_matches_single_process(wrap, None, make_image_model)
        assert_loop_matches_single_process(wrap, None, Recomputed)


@register_check
def check_batch_norm_does_not_communicate_in_callback_or_copy():
    model = make_mlp(0, nn.BatchNorm1d(6))
    run_fit(model, callbacks=lambda run: RANK == 0 and run.model(X))
    if RANK == 0:
        pickle.loads(pickle.dumps(model))(X), deepcopy(model)(X), model.eval()(X)


@register_check
def check_random_setups_match_single_process():
    for seed in range(12):
        setup = make_random_setup(seed)
        kwargs = {"batch_size": 2 + seed, "compile": seed % 4 == 0, **setup.kwargs}
        assert_fit_matches_single_process(
            setup.data, setup.loss, setup.make_model, shuffle=False, **kwargs
        )


@register_check
def check_gradients_accumulate_over_different_batch_sizes():
    def train_model(wrap_optimizer, wrap_backward, is_sharded_inside):
        model = make_mlp()
        optimizer = wrap_optimizer(make_sgd(model.parameters()))
        shard = getattr(optimizer, "shard", lambda *batch: batch)

        @wrap_backward
        def run_backward(*batch):
            x, y = shard(*batch) if is_sharded_inside else batch
            functional.cross_entropy(model(x), y).backward()

        for _ in range(2):
            optimizer.zero_grad()
            for rows in np.split(np.arange(15), [5, 10, 11]):  # the third leaves rank 1 no rows
                batch = X[rows], LABELS[rows]
                run_backward(*batch if is_sharded_inside else shard(*batch))
            optimizer.step()
        return model.state_dict()

    def return_unchanged(obj):
        return obj

    expected = train_model(return_unchanged, return_unchanged, False)
    for wrap, is_sharded_inside in (
        (return_unchanged, False),
        (ag.compile, False),
        (ag.compile, True),
    ):
        assert_close(train_model(optim.DataParallel, wrap, is_sharded_inside), expected)


@register_check
def check_ranks_start_from_root_state():
    model = make_mlp(RANK, nn.BatchNorm1d(6))
    adam = optim.Adam(model.parameters()[:2], lr=0.1 + RANK)
    model(X).sum().backward()
    adam.step()
    expected = COMM.bcast(model.state_dict() | adam.state_dict())
    optimizer = optim.DataParallel(adam)
    assert (optimizer.rank, optimizer.size, optimizer.lr) == (RANK, COMM.size, 0.1)
    optimizer.broadcast(model)
    assert_close(model.state_dict() | optimizer.state_dict(), expected, 0)


@register_check
def check_step_uses_one_all_reduce():
    from optim.distributed.communicator import get_communicator

    communicator, calls = get_communicator(), []
    sum_in_place = communicator.sum_in_place
    communicator.sum_in_place = lambda *args: calls.append(sum_in_place(*args))
    for compile in (False, True):
        model = make_mlp(0, nn.LayerNorm(6))
        kwargs = {"metrics": nn.accuracy, "max_grad_norm": 1.0, "compile": compile}
        run_fit(model, (X[:40], LABELS[:40]), WEIGHTED_LOSS, **kwargs)
    assert len(calls) == 2 * 16
    assert_loop_matches_single_process(ag.compile, None)  # which also averages each loss
    del communicator.sum_in_place
    assert len(calls) == 2 * 16 + 2 * 8


@register_check
def check_missing_gradient_counts_as_zero():
    used, unused = ag.variable(1.0), ag.variable(1.0)
    optimizer = optim.DataParallel(optim.SGD([used, unused], lr=1.0, weight_decay=0.5))
    if RANK == 1:
        (used * COMM.size).backward()
    optimizer.step()
    assert (used.item(), unused.item(), unused.grad) == (1 - 1 - 0.5, 1.0, None)


@register_check
def check_compiled_step_skips_unused_parameters():
    used, unused = ag.variable(1.0), ag.variable(1.0)
    optimizer = optim.DataParallel(optim.SGD([used, unused], lr=1.0, weight_decay=0.5))

    @ag.compile
    def step(x):
        optimizer.zero_grad()
        (used * x).backward()
        optimizer.step()

    step(np.array(RANK + 1.0))
    assert (used.item(), unused.item(), unused.grad) == (0.5 - (COMM.size + 1) / 2, 1.0, None)


@register_check
def check_all_reduce_is_never_eliminated_or_merged():
    optimizer = optim.DataParallel(make_sgd([ag.variable(1.0)]))

    def average_twice(x):
        first, second = optimizer.average(x), optimizer.average(x * (1 + RANK))
        return first + second if RANK else x

    run = average_twice if RANK else ag.compile(average_twice)
    for _ in range(3):
        result = run(np.ones(2))
    assert_allclose(result, 1 + (COMM.size + 1) / 2 if RANK else 1)


@register_check
def check_examples_weights_each_rank():
    w = ag.variable(0.0)
    optimizer = optim.DataParallel(optim.SGD([w], lr=1.0))
    optimizer.examples = [1, 3, 0][RANK]
    (w * [4.0, 8.0, np.nan][RANK]).backward()
    optimizer.step(max_grad_norm=100.0)
    assert w.item() == -7.0


# ---- Random streams and running statistics ----


class MaskRecorder(nn.Module):
    def __init__(self):
        self.masks = []

    def forward(self, x):
        self.masks.append(x.numpy() == 0)
        return x


@register_check
def check_dropout_masks_differ_by_rank_and_epoch():
    recorder = MaskRecorder()
    model = make_mlp(0, nn.Dropout(0.5), recorder)
    for _ in range(2):
        run_fit(model, (X[:36], LABELS[:36]), batch_size=None)
    masks = {mask.tobytes() for rank_masks in COMM.allgather(recorder.masks) for mask in rank_masks}
    assert len(masks) == 4 * COMM.size


@register_check
def check_nested_loops_keep_random_streams_distinct():
    optimizer, draws = optim.DataParallel(make_sgd([ag.variable(1.0)])), []
    for _ in optimizer.shards([X, X]):
        list(optimizer.shards([X]))
        draws.append(ag.random.random())
    assert (
        len({draw for rank_draws in COMM.allgather(draws) for draw in rank_draws}) == 2 * COMM.size
    )


@register_check
def check_batch_norm_averages_running_statistics():
    for compile in (False, True):
        norm = nn.BatchNorm1d(4, momentum=None, dtype=np.float64)
        model = nn.Sequential(norm, make_mlp(RANK))
        model.register_buffer("unaveraged", [RANK, -np.inf])
        run_fit(model, (X[:39], LABELS[:39]), batch_size=3, epochs=1, compile=compile)
        assert_allclose(norm.running_mean.numpy(), X[:39].mean(0))
        run_fit(model, (X[:35], LABELS[:35]), batch_size=7, epochs=1, compile=compile)
        assert_allclose(norm.running_mean.numpy(), (13 * X[:39].mean(0) + 5 * X[:35].mean(0)) / 18)
        assert_identical_on_ranks(model.state_dict())


# ---- Stopping collectively ----


class CallbackAtStep:
    def __init__(self, step, action):
        self.after_step = lambda run: run.steps == step and action(run)


def record_epoch_end_steps(callbacks, **kwargs):
    steps = []
    history = run_fit(
        make_mlp(), callbacks=[*callbacks, lambda run: steps.append(run.steps)], **kwargs
    )
    assert len(set(COMM.allgather((*steps, history.stopped)))) == 1
    return steps, history.stopped


@register_check
def check_callback_on_one_rank_stops_all():
    for callback, steps in ((CallbackAtStep(11, optim.Run.stop), [9, 11]), (optim.Run.stop, [9])):
        assert record_epoch_end_steps([callback] if RANK == 1 else [], epochs=5) == (
            steps,
            "a callback",
        )


@register_check
def check_clock_or_rule_on_one_rank_stops_all():
    time_limit = optim.stop.after_seconds(0.2 if RANK == 1 else 1000)
    data = np.tile(X, (2000, 1)), np.tile(LABELS, 2000)
    (steps,), reason = record_epoch_end_steps(
        [], data=data, stop=time_limit, batch_size=2, compile=False
    )
    assert steps < 41000 and reason == "after_seconds(0.2)"
    assert record_epoch_end_steps([], stop=lambda run: RANK == 1) == ([9], "<lambda>")


@register_check
def check_ctrl_c_on_one_rank_stops_all():
    import signal

    interrupt = CallbackAtStep(11, lambda run: RANK == 1 and signal.raise_signal(signal.SIGINT))
    assert record_epoch_end_steps([interrupt], epochs=5) == ([9], "interrupted")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@register_check
def check_error_on_all_ranks_can_be_caught():
    with raises(optim.Diverged):
        run_fit(make_mlp(), (X, VALUES), nn.MSELoss(), partial(optim.SGD, lr=1e200))
    with raises(ValueError, match=r"differ in the data.*same seed"):
        run_fit(make_mlp(), (X + RANK, LABELS))
    with raises(ValueError, match="differ in a batch of data"):
        run_fit(make_mlp(), iter([(X, LABELS)] * (1 + RANK)), epochs=1)
    with raises(ValueError, match="differ in their hyperparameters"):
        run_fit(make_mlp(), callbacks=[change_hyperparameters] if RANK else [])
    with raises(ValueError, match="differ in the tensors"):
        optim.DataParallel(make_sgd(nn.Linear(2, 2 + RANK).parameters()))
    with raises(ValueError, match="first axis"):
        run_fit(nn.Sequential(make_mlp(), np.sum), loss=lambda out, y: out)
    assert_fit_matches_single_process()


@register_check
def check_root_only_checkpoint_resumes_bitwise_identically():
    directory = f"machine{RANK}"
    os.mkdir(directory)
    kwargs = {
        "make_optimizer": optim.Adam,
        "checkpoint": f"{directory}/run.safetensors",
        **VALIDATION_KWARGS,
    }
    uninterrupted, first, second = (
        make_mlp(0, nn.Dropout(0.3), nn.BatchNorm1d(6)) for _ in range(3)
    )
    ag.seed(1)
    expected = run_fit(uninterrupted, **kwargs | {"checkpoint": None}, epochs=4)
    ag.seed(1)
    run_fit(first, **kwargs, epochs=2)
    ag.seed(2)
    assert run_fit(second, **kwargs, epochs=4) == expected
    assert_close(second.state_dict(), uninterrupted.state_dict(), 0)
    assert os.listdir(directory) == (["run.safetensors"] if RANK == 0 else [])
    with raises(ValueError, match="different configuration"):
        run_fit(make_mlp(), **kwargs)
    with raises(OSError, match="not a file"):
        run_fit(make_mlp(), checkpoint=directory)


@register_check
def check_epoch_cut_short_resumes_bitwise_identically():
    def train_model(data, **kwargs):
        model = make_mlp(0, nn.Dropout(0.3), nn.BatchNorm1d(6))
        history = run_fit(model, data, epochs=3, **VALIDATION_KWARGS, **kwargs)
        return history | model.state_dict()

    for index, (data, step) in enumerate(
        [
            ((X, LABELS), 11),
            ((X, LABELS), 16),
            (nn.data.batches(X, LABELS, 7, transform=nn.Dropout(0.1)), 3),
        ]
    ):
        path = f"cut{index}.safetensors"
        train_model(data, checkpoint=path, callbacks=CallbackAtStep(step, optim.Run.stop))
        assert_close(train_model(data, checkpoint=path), train_model(data), 0)


@register_check
def check_fit_on_gpu():
    from tests.devices import conftest, fake_cupy

    sys.modules["cupy"] = conftest.load_real_cupy() or fake_cupy
    kwargs = {"validation": (X, LABELS), "metrics": [nn.accuracy], "max_grad_norm": 0.5}
    weighted = nn.CrossEntropyLoss([1.0, 2.0, 3.0]).to("cuda")
    for loss in (None, weighted, lambda logits, y: functional.cross_entropy(logits, y)):
        assert_fit_matches_single_process(
            loss=loss, make_model=lambda seed: make_mlp(seed).to("cuda"), **kwargs
        )
    assert_fit_matches_single_process(make_model=lambda seed: make_image_model(seed).to("cuda"))


@register_check
def check_ranks_divide_cores():
    from threadpoolctl import threadpool_info

    optim.DataParallel(make_sgd([ag.variable(1.0)]))
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    assert max([*pools, ag.threads()]) <= max(1, os.cpu_count() // COMM.size)


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD as COMM

    RANK = COMM.rank
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
        COMM.Barrier()
        if RANK == 0:
            print(f"passed {name}", flush=True)
