"""Distributed training on real ranks, started by mpiexec."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from . import rank_checks

THREE_RANK_CHECKS = [
    "fit_user_loss",
    "compiled_fit_batch_norm_with_single_row_shards",
    "fit_weighted_and_ignored",
    "fit_metrics_penalty_and_clipping",
    "check_examples_weights_each_rank",
    "check_callback_on_one_rank_stops_all",
]


@pytest.fixture(scope="module")
def two_rank_output(launch_job, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ranks")
    return launch_job("-W", "error", rank_checks.__file__, cwd=directory).communicate()[0]


@pytest.mark.parametrize("name", rank_checks.CHECKS)
def test_check_passes_on_two_ranks(two_rank_output, name):
    assert f"passed {name}" in two_rank_output.splitlines(), two_rank_output[-3000:]


def test_checks_pass_on_three_ranks(launch_job, tmp_path):
    job = launch_job(rank_checks.__file__, *THREE_RANK_CHECKS, cwd=tmp_path, rank_count=3)
    assert job.communicate()[0].split("\n") == [
        *[f"passed {name}" for name in THREE_RANK_CHECKS],
        "",
    ]
    assert job.returncode == 0


PREAMBLE = """
import os, sys, time
import autograd_core as ag, nn, optim
RANK = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
ag.seed(0)
x, y = nn.datasets.moons(64)
model, loss = nn.MLP([2, 8, 2], dropout=0.1), nn.CrossEntropyLoss()
make_optimizer = lambda: optim.DataParallel(optim.Adam(model.parameters()))
run_fit = lambda **kwargs: optim.fit(model, loss, make_optimizer(), (x, y), **kwargs)
def raise_on_rank_1(is_due=True):
    if is_due and RANK == 1:
        raise KeyError("the cause")
def run_loop(after_step, steps=4):
    optimizer = make_optimizer()
    for step in range(steps):
        loss(model(x), y).backward()
        optimizer.step()
        after_step(step == 1)
"""
FAILURES = {
    "before MPI starts": ("raise_on_rank_1(); make_optimizer()", "KeyError: 'the cause'"),
    "in a loop": ("run_loop(raise_on_rank_1)", "KeyError: 'the cause'"),
    "by exiting": (
        "run_loop(lambda is_due: is_due and RANK and sys.exit('the cause'))",
        "the cause",
    ),
    "by leaving early": ("run_loop(bool, 4 - RANK)", " bytes), while rank 1 has ended"),
    "by averaging on one rank only": (
        "model = nn.MLP([2, 3000, 2]); optimizer = make_optimizer()\n"
        "RANK or optimizer.average(1.0)\n"
        "loss(model(x), y).backward(); optimizer.step()",
        "rank 0 is averaging a value (16 bytes)",
    ),
    "caught around fit": (
        "try: run_fit(epochs=3, callbacks=raise_on_rank_1)\nexcept KeyError: time.sleep(1000)",
        "KeyError: 'the cause'\nRank 1 has raised this error, so the job ends.",
    ),
    "a bad label in one shard": (
        "y[-1] = 7; run_fit(epochs=1, shuffle=False, compile=True)",
        "label 7 is out of range",
    ),
    "a gradient on one rank of a compiled step": (
        "optimizer = make_optimizer()\n"
        "ag.compile(lambda: (model.parameters()[RANK].sum().backward(), optimizer.step()))()",
        "CompileError: a parameter has a gradient on another rank",
    ),
}


@pytest.mark.parametrize("program, message", FAILURES.values(), ids=FAILURES)
def test_rank_failure_ends_job_with_its_error(launch_job, tmp_path, program, message):
    job = launch_job("-c", PREAMBLE + program, cwd=tmp_path)
    output = job.communicate(timeout=60)[0]
    assert job.returncode and message in output, output


def test_failed_job_resumes_and_only_rank_0_prints(launch_job, tmp_path):
    def run_job(path, failing_epoch):
        program = f"""{PREAMBLE}
def abort_on_rank_1(run):
    if RANK == 1 and run.epoch == {failing_epoch}:
        os.abort()
run_fit(epochs=4, checkpoint={path!r}, callbacks=abort_on_rank_1)"""
        job = launch_job("-c", program, cwd=tmp_path)
        return job.communicate(timeout=60)[0], job.returncode

    assert run_job("resumed", 3)[1] != 0
    output, status = run_job("resumed", None)
    assert status == 0 and output.count("Resuming from the checkpoint of epoch 2") == 1
    assert run_job("uninterrupted", None)[0].count("epoch 0/4") == 1
    resumed, uninterrupted = (load_file(tmp_path / name) for name in ("resumed", "uninterrupted"))
    np.testing.assert_equal(resumed, uninterrupted)
