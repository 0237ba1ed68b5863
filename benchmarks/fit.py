"""The overhead of `optim.fit` over direct calls of a compiled step, and its memory growth.

Run it as `python -m benchmarks.fit`. Tracing is excluded from both times.
"""

import statistics
import time

import numpy as np

import nn
import optim

from .reporting import print_missed_targets
from .systems import compiled
from .timing import get_peak_megabytes
from .workloads import WORKLOADS

STEPS_PER_EPOCH = 200
MAX_TIME_RATIOS = {"mlp-small": 2.0, "mlp-large": 1.2}


def run_fit(workload, epoch_count, callback):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((STEPS_PER_EPOCH * workload.batch_size, workload.widths[0]), np.float32)
    y = rng.integers(workload.widths[-1], size=len(x))
    model = workload.build_model(nn)
    optimizer = optim.Adam(model.parameters())
    history = optim.fit(
        model,
        nn.CrossEntropyLoss(),
        optimizer,
        (x, y),
        epochs=epoch_count,
        batch_size=workload.batch_size,
        callbacks=[callback],
        progress=False,
    )
    assert history.compiled


def measure_step_seconds(workload, epoch_count=30):
    """Return the seconds of a step in `fit`, and of a direct call of a compiled step.

    The two alternate by epoch, so that both see the same load on the machine.
    """
    step, intervals = compiled.BUILDERS["training"](workload), []

    def time_direct_epoch(run):
        start = time.perf_counter()
        for _ in range(STEPS_PER_EPOCH):
            step()
        intervals.append((start, time.perf_counter()))

    run_fit(workload, epoch_count, time_direct_epoch)
    starts, ends = np.transpose(intervals)
    fit_durations, direct_durations = starts[1:] - ends[:-1], (ends - starts)[1:]
    return (
        statistics.median(fit_durations) / STEPS_PER_EPOCH,
        statistics.median(direct_durations) / STEPS_PER_EPOCH,
    )


def report_memory(early_step_count=1000, total_step_count=100_000):
    peaks = []
    run_fit(
        WORKLOADS["mlp-small"].workload,
        total_step_count // STEPS_PER_EPOCH,
        lambda run: peaks.append(get_peak_megabytes()),
    )
    early_peak = peaks[early_step_count // STEPS_PER_EPOCH - 1]
    print(
        f"Peak memory: {early_peak:.1f} MB after {early_step_count:,} steps, "
        f"{peaks[-1]:.1f} MB after {total_step_count:,}"
    )


def main():
    report_memory()
    missed_targets = []
    for name, max_ratio in MAX_TIME_RATIOS.items():
        fit_seconds, direct_seconds = measure_step_seconds(WORKLOADS[name].workload)
        ratio = fit_seconds / direct_seconds
        print(
            f"{name}: {fit_seconds * 1e6:.1f} µs per step in fit, "
            f"{direct_seconds * 1e6:.1f} µs per direct call: {ratio:.2f}×"
        )
        if ratio > max_ratio:
            missed_targets.append(f"{name}: {ratio:.2f}×, above {max_ratio}×")
    print_missed_targets(missed_targets)


if __name__ == "__main__":
    main()
