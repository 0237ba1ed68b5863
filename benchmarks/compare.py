"""Time this checkout of the library against another, such as an older commit.

Both run this checkout's workloads through the public API, in alternating fresh processes. Ratio is
this checkout's median time over the other's, so a ratio above 1 is a slowdown. Spread is the range
over the repeats as a percentage of the median, for this checkout and for the other.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

from .compare_worker import PACKAGES
from .families import FAMILIES, MATRIX_SIDES
from .reporting import format_duration, print_header, print_row
from .timing import run_json_module
from .workloads import MAIN, WIDE, WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_ROWS = [*MAIN, *WIDE, "families", "drawing", "import"]
ALL_ROWS = [*WORKLOADS, "families", *FAMILIES, "drawing", "import"]
DEFAULT_TIME_LIMIT_SECONDS = 420
DEFAULT_MAX_REPEATS = 5
IMPORT_PROCESS_COUNT = 5  # per repeat, since a process gives only one sample
SLOWDOWN_THRESHOLD = 1.05


def plan_jobs(rows, is_full):
    """Return the jobs that time `rows`. A job is the keyword arguments of one worker process."""
    jobs = [
        {"type": "workload", "name": row, "mode": comparison.mode, "is_full": is_full}
        for row in dict.fromkeys(rows)
        if row in WORKLOADS
        for comparison in WORKLOADS[row].comparisons
    ]
    if families := [family for family in FAMILIES if family in rows or "families" in rows]:
        jobs += [
            {
                "type": "families",
                "families": families,
                "mode": mode,
                "side": side,
                "is_full": is_full,
            }
            for side, mode in product(MATRIX_SIDES, ("eager", "compiled"))
        ]
    if "drawing" in rows:
        jobs.append({"type": "drawing"})
    if "import" in rows:
        jobs += [{"type": "import"}] * IMPORT_PROCESS_COUNT
    return jobs


class CheckoutTimer:
    """Runs jobs with the library of one checkout, and collects one sample per row and repeat."""

    def __init__(self, checkout, bytecode_directory):
        self.checkout = checkout
        self.samples = defaultdict(list)
        self._pending_samples = defaultdict(list)
        # A separate bytecode cache treats a read-only checkout like a writable one.
        self._environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "PYTHONPYCACHEPREFIX": bytecode_directory,
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def run_job(self, job):
        arguments = self.checkout, json.dumps(job)
        return run_json_module(
            "benchmarks.compare_worker", *arguments, cwd=ROOT, env=self._environment
        )

    def record_job(self, job):
        for row, seconds in self.run_job(job).items():
            self._pending_samples[row].append(seconds)

    def finish_repeat(self):
        for row, samples in self._pending_samples.items():
            self.samples[row].append(statistics.median(samples))
        self._pending_samples.clear()


def run_repeats(timers, jobs, max_repeats, deadline):
    """Run every job on every timer, until `max_repeats` or until a repeat would pass `deadline`."""
    longest_repeat_seconds = 0
    for repeat_index in range(max_repeats):
        start = time.monotonic()
        if repeat_index > 0 and start + longest_repeat_seconds > deadline:
            break
        for job_index, job in enumerate(jobs):
            # The order alternates, so that neither checkout always runs first.
            for timer in reversed(timers) if (repeat_index + job_index) % 2 else timers:
                timer.record_job(job)
        for timer in timers:
            timer.finish_repeat()
        repeat_seconds = time.monotonic() - start
        longest_repeat_seconds = max(longest_repeat_seconds, repeat_seconds)
        print(f"Repeat {repeat_index + 1} took {repeat_seconds:.0f} s", file=sys.stderr)


def format_spread(samples):
    if len(samples) < 2:
        return "n/a"
    return f"{(max(samples) - min(samples)) / statistics.median(samples):.0%}"


def is_consistently_slower(samples, other_samples):
    """Return whether the ranges are disjoint and the medians differ by more than the threshold."""
    ratio = statistics.median(samples) / statistics.median(other_samples)
    return len(samples) > 1 and min(samples) > max(other_samples) and ratio > SLOWDOWN_THRESHOLD


def print_comparison(samples_by_row, other_samples_by_row):
    print_header(["Row"], ["This checkout", "Other", "Ratio", "Spread"])
    ratios, slower_rows = [], []
    for row, samples in samples_by_row.items():
        other_samples = other_samples_by_row[row]
        seconds, other_seconds = statistics.median(samples), statistics.median(other_samples)
        ratio = seconds / other_seconds
        ratios.append(ratio)
        print_row(
            row,
            format_duration(seconds),
            format_duration(other_seconds),
            f"{ratio:.2f}×",
            f"{format_spread(samples)} / {format_spread(other_samples)}",
        )
        if is_consistently_slower(samples, other_samples):
            slower_rows.append(f"{row}: {ratio:.2f}×")
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.3f}×.")
    if slower_rows:
        print(f"\nMore than {SLOWDOWN_THRESHOLD - 1:.0%} slower, with disjoint ranges:")
        for description in slower_rows:
            print(f"- {description}")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument(
        "other_checkout", type=Path, help="the root directory of the other checkout"
    )
    parser.add_argument(
        "rows",
        nargs="*",
        help=f"any of: {', '.join(ALL_ROWS)} (default: {', '.join(DEFAULT_ROWS)})",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        help=f"default: as many as fit in {DEFAULT_TIME_LIMIT_SECONDS} s, "
        f"up to {DEFAULT_MAX_REPEATS}",
    )
    parser.add_argument(
        "--full", action="store_true", help="sample for as long as the published benchmarks do"
    )
    args = parser.parse_intermixed_args()
    if unknown_rows := set(args.rows) - set(ALL_ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown_rows))}")
    if args.repeats is not None and args.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {args.repeats}")
    for package in PACKAGES:
        if not (args.other_checkout / package / "__init__.py").is_file():
            parser.error(f"{args.other_checkout} is not a checkout: it has no package {package}")
    return args


def main():
    args = parse_arguments()
    jobs = plan_jobs(args.rows or DEFAULT_ROWS, args.full)
    deadline = float("inf") if args.repeats else time.monotonic() + DEFAULT_TIME_LIMIT_SECONDS
    with tempfile.TemporaryDirectory() as bytecode_directory:
        timer = CheckoutTimer(ROOT, bytecode_directory)
        other_timer = CheckoutTimer(args.other_checkout.resolve(), bytecode_directory)
        print(f"This checkout: {timer.checkout}\nOther: {other_timer.checkout}\n", flush=True)
        try:
            timer.run_job({"type": "warmup"})
            other_timer.run_job({"type": "warmup"})
            run_repeats([timer, other_timer], jobs, args.repeats or DEFAULT_MAX_REPEATS, deadline)
        except subprocess.CalledProcessError as error:
            sys.exit(f"A worker failed: {error}")
    print_comparison(timer.samples, other_timer.samples)


if __name__ == "__main__":
    main()
