from autograd_core.compiler.backends.cpu.runtime.autotuner import (
    PARALLEL_THRESHOLDS,
    ParallelismTuner,
)


def simulate_runs(tuner, seconds_per_threshold, run_count):
    """Return the total time of `run_count` runs at the thresholds that `tuner` selects."""
    total_seconds = 0
    for _ in range(run_count):
        seconds = seconds_per_threshold[PARALLEL_THRESHOLDS.index(tuner.current_threshold)]
        tuner.record_time(seconds)
        total_seconds += seconds
    return total_seconds


def test_tuner_converges_to_the_fastest_threshold_after_each_change():
    tuner = ParallelismTuner([5_000] * 400 + [500_000] * 4)
    for seconds in [1.0, 1.5, 2.0], [3.0, 2.5, 2.0], [1.8, 1.0, 2.0], [1.0, 1.5, 2.0]:
        simulate_runs(tuner, seconds, 400)
        assert simulate_runs(tuner, seconds, 2000) < 1.06 * 2000 * min(seconds)


def test_tuner_skips_thresholds_that_affect_little_work():
    assert ParallelismTuner([5_000, 300_000, 10**9]).thresholds == [0]
