"""The process environment under a launcher."""

import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from optim.distributed import communicator


@pytest.mark.parametrize(
    "variables, is_installed",
    [
        ({}, False),
        ({"PMI_SIZE": "2"}, False),
        ({"PMI_SIZE": "1", "PMI_RANK": "0"}, False),
        ({"PMI_SIZE": "2", "PMI_RANK": "0"}, True),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}, True),
    ],
)
def test_excepthook_is_installed_only_under_launcher(variables, is_installed):
    program = "import sys; hook = sys.excepthook; import optim; print(sys.excepthook is not hook)"
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables)
    assert output.decode().strip() == str(is_installed)


@pytest.mark.parametrize(
    "variables, is_rejected",
    [
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}, True),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0"}, True),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, True),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "0"}, False),  # a batch script
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}, False),
    ],
)
def test_srun_tasks_without_mpi_are_rejected(variables, is_rejected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(communicator, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="srun has started 2") if is_rejected else nullcontext():
        assert communicator.connect_ranks.__wrapped__() is None
