import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def launch_job():
    """Return a function that starts MPI ranks on this machine, each running Python with `args`."""
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not (mpiexec and find_spec("mpi4py")):
        (pytest.fail if os.environ.get("REQUIRE_MPI") else pytest.skip)('pip install ".[mpi]"')

    def start_ranks(*args, cwd, rank_count=2):
        environment = {k: v for k, v in os.environ.items() if not k.endswith("_THREADS")}
        return subprocess.Popen(
            [mpiexec, "-n", str(rank_count), sys.executable, *map(str, args)],
            cwd=cwd,
            env=environment | {"PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": "150"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start_ranks
