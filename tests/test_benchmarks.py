"""benchmarks.compare must time the library of the checkout that it is asked to."""

import subprocess

import pytest

from benchmarks.compare import CheckoutTimer, is_consistently_slower, plan_jobs
from benchmarks.compare_worker import PACKAGES

IMPORT_JOB = {"type": "import"}


def make_checkout(directory, packages):
    """Create packages that write their name to stderr when they are imported."""
    for package in packages:
        (directory / package).mkdir()
        source = "import sys\nprint('fake', __name__, file=sys.stderr)"
        (directory / package / "__init__.py").write_text(source)
    return CheckoutTimer(directory, str(directory / "bytecode"))


def test_worker_imports_library_from_checkout(tmp_path, capfd):
    make_checkout(tmp_path, PACKAGES).run_job(IMPORT_JOB)
    assert capfd.readouterr().err.splitlines() == [f"fake {package}" for package in PACKAGES]


def test_worker_rejects_package_from_another_checkout(tmp_path, capfd):
    timer = make_checkout(tmp_path, ["nn", "optim"])
    with pytest.raises(subprocess.CalledProcessError):
        timer.run_job(IMPORT_JOB)
    assert f"not from {tmp_path}" in capfd.readouterr().err


def test_plan_jobs_selects_modes_of_workload():
    jobs = plan_jobs(["mlp-small", "chain"], is_full=False)
    expected = [("mlp-small", "eager"), ("mlp-small", "compiled"), ("chain", "eager")]
    assert [(job["name"], job["mode"]) for job in jobs] == expected


@pytest.mark.parametrize(
    ("samples", "other_samples", "expected"),
    [
        ([1.2, 1.3], [1.0, 1.1], True),
        ([1.0, 1.5], [1.0, 1.1], False),
        ([1.02, 1.03], [1.0, 1.01], False),
        ([2.0], [1.0], False),
    ],
    ids=["slower", "overlapping", "below_threshold", "one_sample"],
)
def test_is_consistently_slower_needs_disjoint_ranges(samples, other_samples, expected):
    assert is_consistently_slower(samples, other_samples) is expected
