"""Time workloads against the baselines in alternating fresh processes, and print the tables."""

import argparse
import statistics
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

from .measure import Measurement
from .reporting import format_duration, print_header, print_missed_targets, print_row
from .timing import run_json_module
from .workloads import MAIN, WIDE, WORKLOADS

CONTENTION_WORKLOADS = "mlp-large", "cnn", "lstm", "function-large"
MAX_CONTENTION_SLOWDOWN = 2.5
TARGET_WIDE_MEAN_SPEEDUP = 2


class Result(NamedTuple):
    """This library in one mode, against the fastest baseline."""

    measurement: Measurement
    baseline: str
    speedup: float


def measure_systems(name, systems, round_count):
    """Return a `Measurement` for each system: the median of each field over the rounds."""
    samples = {system: [] for system in systems}
    for _ in range(round_count):
        for system in systems:
            fields = run_json_module("benchmarks.measure", system, name)
            samples[system].append(Measurement(**fields))
    return {
        system: Measurement(*map(statistics.median, zip(*measurements, strict=True)))
        for system, measurements in samples.items()
    }


def report_comparison(name, comparison, measurements):
    """Print one row of the workload table, and return its `Result`."""
    seconds = {system: measurements[system].median_step_seconds for system in measurements}
    baselines = sorted(comparison.baselines, key=seconds.get)
    fastest, library = baselines[0], measurements[comparison.mode]
    speedup = seconds[fastest] / library.median_step_seconds
    first_call_baseline = measurements["jax" if "jax" in baselines else fastest]
    memory_baseline = measurements.get("pytorch", measurements[fastest])
    print_row(
        name,
        comparison.mode,
        format_duration(library.median_step_seconds),
        ", ".join(f"{baseline} {format_duration(seconds[baseline])}" for baseline in baselines),
        f"**{speedup:.2f}×**",
        f"{library.first_call_seconds:.2f} / {first_call_baseline.first_call_seconds:.2f} s",
        f"{library.peak_megabytes:.0f} / {memory_baseline.peak_megabytes:.0f} MB",
    )
    return Result(library, fastest, speedup)


def report_workloads(names, round_count, missed_targets):
    """Print the workload table, and return the compiled `Result` of each workload that has one."""
    print_header(
        ["Workload", "Mode"], ["Step", "Baselines", "Speedup", "First call", "Peak memory"]
    )
    compiled_results = {}
    for name in names:
        comparisons = WORKLOADS[name].comparisons
        systems = dict.fromkeys(
            system
            for comparison in comparisons
            for system in (comparison.mode, *comparison.baselines)
        )
        measurements = measure_systems(name, systems, round_count)
        for comparison in comparisons:
            result = report_comparison(name, comparison, measurements)
            mode, target = comparison.mode, comparison.target_speedup
            if target is not None and result.speedup < target:
                missed_targets.append(f"{name}, {mode}: {result.speedup:.2f}×, below {target}×")
            if mode == "compiled":
                compiled_results[name] = result
    return compiled_results


def report_wide_mean(compiled_results, missed_targets):
    mean = statistics.geometric_mean(compiled_results[name].speedup for name in WIDE)
    first_name, *_, last_name = WIDE
    print(
        f"\nThe geometric mean of the compiled speedups from `{first_name}` to `{last_name}` "
        f"is **{mean:.2f}×**."
    )
    if mean < TARGET_WIDE_MEAN_SPEEDUP:
        missed_targets.append(f"geometric mean: {mean:.2f}×, below {TARGET_WIDE_MEAN_SPEEDUP}×")


@contextmanager
def occupy_one_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            yield
        finally:
            busy_process.kill()


def report_contention(compiled_results, round_count, missed_targets):
    """Print the slowdown beside a busy process. It uses means, since a median hides stalls."""
    print()
    print_header(["Workload"], ["Mean step, no contention", "Mean step, one core busy", "Slowdown"])
    for name in CONTENTION_WORKLOADS:
        with occupy_one_core():
            contended = measure_systems(name, ["compiled"], round_count)["compiled"]
        uncontended = compiled_results[name].measurement
        slowdown = contended.mean_step_seconds / uncontended.mean_step_seconds
        print_row(
            name,
            format_duration(uncontended.mean_step_seconds),
            format_duration(contended.mean_step_seconds),
            f"**{slowdown:.2f}×**",
        )
        if slowdown > MAX_CONTENTION_SLOWDOWN:
            missed_targets.append(
                f"{name}, one core busy: {slowdown:.2f}× slower, above {MAX_CONTENTION_SLOWDOWN}×"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", help="save a chart of the compiled speedups to this file")
    args = parser.parse_args()
    if unknown_names := set(args.names) - WORKLOADS.keys():
        parser.error(f"unknown workloads: {', '.join(sorted(unknown_names))}")

    missed_targets = []
    results = report_workloads(args.names or WORKLOADS, args.rounds, missed_targets)
    if results.keys() >= WIDE.keys():
        report_wide_mean(results, missed_targets)
    if results.keys() >= set(CONTENTION_WORKLOADS):
        report_contention(results, args.rounds, missed_targets)
    print_missed_targets(missed_targets)
    if args.chart:
        from .chart import save_chart

        save_chart({name: results[name] for name in results if name in MAIN | WIDE}, args.chart)


if __name__ == "__main__":
    main()
