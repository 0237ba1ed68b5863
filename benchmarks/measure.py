"""Time one system on one workload in this process, and print the result as JSON.

Usage: python -m benchmarks.measure SYSTEM WORKLOAD
"""

import importlib
import json
import statistics
import sys
from typing import NamedTuple

from .timing import (
    TimingPlan,
    TimingWindow,
    TrainingLoop,
    get_peak_megabytes,
    time_calls,
    time_epochs,
)
from .workloads import WORKLOADS

DEFAULT_PLAN = TimingPlan(warmup=TimingWindow(0.3, 1), measurement=TimingWindow(1.0, 3))
SINGLE_CALL = TimingWindow(0, 1)


class Measurement(NamedTuple):
    median_step_seconds: float
    mean_step_seconds: float
    first_call_seconds: float
    peak_megabytes: float


def measure_workload(system, workload_name, plan=DEFAULT_PLAN):
    """Time a workload with the module `benchmarks.systems.<system>`, and return a `Measurement`."""
    workload = WORKLOADS[workload_name].workload
    builders = importlib.import_module(f"benchmarks.systems.{system}").BUILDERS
    benchmark = builders[workload.task](workload)
    if isinstance(benchmark, TrainingLoop):
        seconds = plan.warmup.min_seconds + plan.measurement.min_seconds
        first_call_seconds, *durations = time_epochs(benchmark, seconds)
    else:
        (first_call_seconds,) = time_calls(benchmark, SINGLE_CALL)
        time_calls(benchmark, plan.warmup)
        durations = time_calls(benchmark, plan.measurement)
    steps_per_call = getattr(workload, "steps_per_call", 1)
    return Measurement(
        median_step_seconds=statistics.median(durations) / steps_per_call,
        mean_step_seconds=statistics.mean(durations) / steps_per_call,
        first_call_seconds=first_call_seconds,
        peak_megabytes=get_peak_megabytes(),
    )


if __name__ == "__main__":
    print(json.dumps(measure_workload(*sys.argv[1:])._asdict()))
