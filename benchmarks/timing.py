"""Timers and process helpers shared by the benchmarks."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple


class TimingWindow(NamedTuple):
    """Sampling continues until both minimums are reached."""

    min_seconds: float
    min_call_count: int


class TimingPlan(NamedTuple):
    """A warm-up, whose samples are discarded, and then the measurement."""

    warmup: TimingWindow
    measurement: TimingWindow


class CallWithSetup(NamedTuple):
    """A benchmark that times `call(setup())`, excluding `setup`."""

    setup: Callable
    call: Callable


class TrainingLoop(NamedTuple):
    """A benchmark that owns its loop: `start(callback)` calls `callback(run)` after each epoch."""

    start: Callable


def time_calls(benchmark, window):
    """Return the seconds of each call of `benchmark`, a function or a `CallWithSetup`."""
    durations, deadline = [], time.perf_counter() + window.min_seconds
    while len(durations) < window.min_call_count or time.perf_counter() < deadline:
        arguments = [benchmark.setup()] if isinstance(benchmark, CallWithSetup) else []
        function = benchmark.call if arguments else benchmark
        start = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start)
        del arguments  # so that two set-ups are never in memory together
    return durations


def time_epochs(loop, seconds):
    """Return the seconds of each epoch of `loop`, which is stopped `seconds` after its first."""
    timestamps = [time.perf_counter()]

    def record_epoch(run):
        timestamps.append(time.perf_counter())
        if timestamps[-1] > timestamps[1] + seconds:
            run.stop()

    loop.start(record_epoch)
    return [end - start for start, end in pairwise(timestamps)]


def get_peak_megabytes():
    """Return the peak resident memory of this process."""
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte


def run_json_module(module_name, *arguments, **kwargs):
    """Run a module in a fresh process and parse its JSON output. `kwargs` go to `subprocess`."""
    command = [sys.executable, "-m", module_name, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, **kwargs))
