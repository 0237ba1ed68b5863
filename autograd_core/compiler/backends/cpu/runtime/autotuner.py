"""Run-time selection of the kernels that run in parallel.

The benefit depends on the latency between cores, and on their other load. Between two dies of one
processor, transferring a small array can take longer than computing it. So an executable
periodically tries each threshold on the size of a parallel kernel, and keeps the fastest. Results
do not depend on the threshold.

Eager kernels bypass the tuner: all their launches that can be parallel are, or none.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from time import perf_counter

import numpy as np

from ...base import Arguments

PARALLEL_THRESHOLDS = (0, 100_000, 2_000_000)  # cycles; a shorter launch runs on one thread
MIN_TOTAL_CYCLES = 80_000  # a smaller executable is neither parallelized nor timed
MIN_AFFECTED_FRACTION = 1 / 20  # of all cycles; a threshold that affects less is not tried
TRIAL_RUN_COUNT = 3  # the first is not measured, since it moves data between caches
AVERAGING_RUN_COUNT = 8  # the window of the moving average
RETRY_BACKOFF_FACTOR = 50  # a slower threshold is retried after this multiple of its trial's cost
MIN_SPEEDUP = 1.03


class ParallelismTuner:
    """Selects the threshold of one executable.

    Args:
        launch_cycles: The estimated time of each launch that can be parallel.

    Attributes:
        thresholds: The candidates. If there are none, the executable runs on one thread.
        current_threshold: The threshold for the next run.
        native_threshold: An array of one element, from which the thread pool reads it.
    """

    def __init__(self, launch_cycles: Sequence[float]) -> None:
        self.thresholds = _select_thresholds(launch_cycles)
        self.current_threshold = self._best_threshold = PARALLEL_THRESHOLDS[0]
        self.native_threshold = np.zeros(1, np.int64)
        self._mean_seconds = dict.fromkeys(self.thresholds, 0.0)
        self._retry_times = dict.fromkeys(self.thresholds, 0.0)  # in terms of `_elapsed_seconds`
        self._elapsed_seconds = 0.0
        self._run_count = 0  # since the threshold last changed

    def run_timed(
        self, run: Callable[[Arguments], int], arguments: Arguments, is_batch: bool = False
    ) -> int:
        """Return `run(arguments)`: the number of runs if `is_batch`, and otherwise 0 on success."""
        self.native_threshold[0], start = self.current_threshold, perf_counter()
        result = run(arguments)
        if run_count := result if is_batch else not result:
            self.record_time(perf_counter() - start, run_count)
        return result

    def record_time(self, seconds: float, run_count: int = 1) -> None:
        """Record that `run_count` runs took `seconds` in total, and update `current_threshold`."""
        self._elapsed_seconds += seconds
        self._run_count += run_count
        if self._run_count > 1:
            weight = min(run_count / min(self._run_count - 1, AVERAGING_RUN_COUNT), 1)
            deviation = seconds / run_count - self._mean_seconds[self.current_threshold]
            self._mean_seconds[self.current_threshold] += deviation * weight
        if self._run_count >= TRIAL_RUN_COUNT:
            if self.current_threshold == self._best_threshold:
                self._start_trial_if_due()
            else:
                self._finish_trial()

    def _start_trial_if_due(self) -> None:
        best_seconds = self._mean_seconds[self._best_threshold]
        is_settled = self._run_count >= 4 * TRIAL_RUN_COUNT
        for threshold in self.thresholds:
            if threshold != self._best_threshold and (
                (is_settled and self._mean_seconds[threshold] * MIN_SPEEDUP < best_seconds)
                or self._retry_times[threshold] <= self._elapsed_seconds
            ):
                self.current_threshold, self._run_count = threshold, 0
                return

    def _finish_trial(self) -> None:
        seconds, faster, slower = self._mean_seconds, self._best_threshold, self.current_threshold
        if seconds[slower] * MIN_SPEEDUP < seconds[faster]:
            faster, slower = slower, faster
        trial_cost = TRIAL_RUN_COUNT * abs(seconds[slower] - seconds[faster]) + seconds[faster]
        self._retry_times[slower] = self._elapsed_seconds + RETRY_BACKOFF_FACTOR * trial_cost
        self.current_threshold = self._best_threshold = faster
        self._run_count = 0


def _select_thresholds(launch_cycles: Sequence[float]) -> list[int]:
    total_cycles = sum(launch_cycles)
    if total_cycles < MIN_TOTAL_CYCLES:
        return []
    return [PARALLEL_THRESHOLDS[0]] + [
        high
        for low, high in pairwise(PARALLEL_THRESHOLDS)
        if sum([x for x in launch_cycles if low <= x < high]) > MIN_AFFECTED_FRACTION * total_cycles
    ]
