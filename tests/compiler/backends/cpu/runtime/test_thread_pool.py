"""The thread pool, alone and together with Python threads, signals and forks."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

from ..subprocesses import TIMEOUT_SECONDS, run_script, start_script

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, fork and signals")
PREAMBLE = """
import os, time
import numpy as np
import autograd_core as ag
x = np.linspace(0, 1, 300_000)
compiled = ag.compile(lambda x: np.exp(x).sum())
"""


@pytest.fixture(autouse=True)
def _restore_thread_count():
    yield
    ag.set_threads(None)


def test_training_is_bitwise_identical_for_any_thread_count(rng):
    x, labels = rng.normal(size=(24, 3, 20, 20)).astype("f4"), rng.integers(5, size=24)

    def train_model(thread_count):
        ag.set_threads(thread_count)
        ag.seed(0)
        model = nn.Sequential(
            nn.Conv2d(3, 20, 3), nn.BatchNorm2d(20), nn.ReLU(), nn.Flatten(), nn.Linear(6480, 5)
        )
        loss, optimizer = nn.CrossEntropyLoss(), optim.Adam(model.parameters())
        optim.fit(model, loss, optimizer, (x, labels), epochs=3, compile=True, progress=False)
        return [array.tobytes() for array in model.state_dict().values()]

    assert train_model(1) == train_model(2) == train_model(7)


def test_python_threads_share_functions_and_the_pool(rng):
    ag.set_threads(3)
    weight, inputs = rng.normal(size=(200, 200)), rng.normal(size=(6, 150, 200))
    functions = [ag.compile(lambda x, w: np.tanh(x @ w).sum(0)) for _ in range(2)]
    expected = [np.tanh(x @ weight).sum(0) for x in inputs]

    def is_call_correct(index):
        actual = functions[index % 5 % 2](inputs[index % 6], weight)
        return np.allclose(actual, expected[index % 6])

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(is_call_correct, range(400)))


@requires_linux
def test_thread_count_follows_the_environment_and_the_affinity():
    def count_threads(setup="", **environment):
        report = "compiled(x); print(ag.threads(), len(os.listdir('/proc/self/task')))"
        return list(map(int, run_script(PREAMBLE, setup, report, **environment).split()))

    max_count = min(len(os.sched_getaffinity(0)), 64)
    assert count_threads(AUTOGRAD_THREADS="999", OMP_NUM_THREADS="1") == [max_count, max_count]
    assert count_threads(OMP_NUM_THREADS="1") == [1, 1]
    assert count_threads("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == [1, 1]


def test_invalid_thread_count_is_rejected(monkeypatch):
    with pytest.raises(ValueError, match="from 1 to 64, not 0"):
        ag.set_threads(0)
    monkeypatch.setenv("AUTOGRAD_THREADS", "all")
    with pytest.raises(ValueError, match=r"AUTOGRAD_THREADS .* not 'all'"):
        ag.threads()


@requires_linux
def test_idle_workers_sleep_and_a_forked_child_starts_its_own():
    source = """
    def get_worker_states():
        tasks = [task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]
        return [open(f"/proc/self/task/{task}/stat").read().split()[2] for task in tasks]

    ag.set_threads(3)
    expected = compiled(x)
    while get_worker_states() != ["S", "S"]:
        time.sleep(0.01)
    for _ in range(5):
        assert compiled(x) == expected
        if os.fork() == 0:
            is_correct = all(compiled(x) == expected for _ in range(20))
            os._exit(not (is_correct and len(get_worker_states()) == 2))
        print(os.wait()[1])
    """
    assert run_script(PREAMBLE, source).split() == ["0"] * 5


@requires_linux
def test_child_forked_during_a_job_does_not_deadlock():
    source = """
    import signal, threading, nn
    rows = x.reshape(300, -1)

    def compute_results():
        return compiled(x), nn.functional.layer_norm(rows, 1000)[0, 0].item()

    def compute_forever():
        while True:
            compute_results()

    expected = compute_results()
    threading.Thread(target=compute_forever, daemon=True).start()
    for _ in range(20):
        time.sleep(0.003)
        if os.fork() == 0:
            signal.alarm(5)
            os._exit(compute_results() != expected)
        assert os.wait()[1] == 0
    print("done")
    """
    assert run_script(PREAMBLE, source).split() == ["done"]


@requires_linux
def test_pool_survives_an_interrupt_and_exits_during_a_job():
    source = """
    import threading

    def compute_forever():
        while True:
            compiled(x)

    ag.set_threads(3)
    expected = compiled(x)
    try:
        print("started", flush=True)
        compute_forever()
    except KeyboardInterrupt:
        print(compiled(x) == expected)
    threading.Thread(target=compute_forever, daemon=True).start()
    time.sleep(0.05)
    """
    with start_script(PREAMBLE, source) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        assert (output, process.returncode) == ("True\n", 0)
