"""Two single-threaded ranks against one single-threaded process, on the same global batch.

Run it as `python -m benchmarks.parallel`, with the extra `mpi` installed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig

import autograd_core as ag
import nn
import optim

from .reporting import print_header, print_missed_targets, print_row
from .systems.eager import keep_eager, make_training_step
from .timing import TimingWindow, time_calls
from .workloads import WORKLOADS

TARGET_SPEEDUP = 1.6
STEP_COUNT = 200  # not a duration, because every rank must take the same number of steps
THREAD_COUNT_VARIABLES = [
    "AUTOGRAD_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
]
TRANSFORMS = {"eager": keep_eager, "compiled": ag.compile}


def run_rank(name, mode):
    """Print the median seconds of a step on rank 0. With one rank, `DataParallel` adds no work."""
    workload = WORKLOADS[name].workload
    model = workload.build_model(nn)
    optimizer = optim.DataParallel(optim.Adam(model.parameters()))
    x, y = optimizer.shard(*workload.make_data())
    step = TRANSFORMS[mode](make_training_step(workload, model, optimizer))
    durations = time_calls(lambda: step(x, y).item(), TimingWindow(0, STEP_COUNT))
    if optimizer.rank == 0:
        print(statistics.median(durations[STEP_COUNT // 10 :]))


def measure_step_seconds(name, mode, rank_count):
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    rank_command = [sys.executable, "-m", "benchmarks.parallel", name, "--worker", mode]
    command = [mpiexec, "-n", str(rank_count), *rank_command]
    environment = os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
    return float(subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL))


def report_speedups(name, round_count):
    print_header(["Mode"], ["One rank", "Two ranks", "Speedup"])
    missed_targets = []
    for mode in TRANSFORMS:
        rounds = [
            [measure_step_seconds(name, mode, rank_count) for rank_count in (1, 2)]
            for _ in range(round_count)
        ]
        serial_seconds, parallel_seconds = map(statistics.median, zip(*rounds, strict=True))
        speedup = serial_seconds / parallel_seconds
        print_row(
            mode,
            f"{serial_seconds * 1e3:.2f} ms",
            f"{parallel_seconds * 1e3:.2f} ms",
            f"**{speedup:.2f}×**",
        )
        if speedup < TARGET_SPEEDUP:
            missed_targets.append(f"{name}, {mode}: {speedup:.2f}×, below {TARGET_SPEEDUP}×")
    print_missed_targets(missed_targets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="cnn", choices=["cnn", "cnn-odd"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--worker", dest="mode", choices=TRANSFORMS, help="run as one rank, and time this mode"
    )
    args = parser.parse_args()
    if args.mode:
        run_rank(args.name, args.mode)
    else:
        report_speedups(args.name, args.rounds)


if __name__ == "__main__":
    main()
