"""One subprocess of `benchmarks.compare`, which times one job with the library of one checkout.

Usage: python -m benchmarks.compare_worker CHECKOUT JOB_JSON

Imports are inside functions: the checkout must be on `sys.path` before the library loads, and a
standard module that is loaded early would be missing from the library's import time.
"""

import sys
import time

PACKAGES = "autograd_core", "nn", "optim"


def import_library(checkout):
    """Import the library from `checkout`, and return the seconds that it took, excluding NumPy."""
    import numpy  # noqa: F401

    # `benchmarks` is already imported, so its submodules do not come from `checkout`.
    sys.path.insert(0, checkout)
    start = time.perf_counter()
    for package in PACKAGES:
        __import__(package)
    return time.perf_counter() - start


def check_module_origins(checkout):
    """Raise `ImportError` if a loaded module of the library is not from `checkout`.

    An editable install supplies any package or submodule that `checkout` lacks.
    """
    from pathlib import Path

    for name, module in list(sys.modules.items()):
        package, _, _ = name.partition(".")
        if package in PACKAGES:
            origin = getattr(module, "__file__", None)
            if origin is None or not Path(origin).is_relative_to(Path(checkout, package)):
                raise ImportError(f"{name} was imported from {origin}, not from {checkout}")


def fill_bytecode_cache(checkout):
    """Compile the library and load its lazy dependencies, so that no timed job does it first."""
    import compileall

    import scipy.special  # noqa: F401

    import autograd_core as ag

    for package in PACKAGES:
        compileall.compile_dir(f"{checkout}/{package}", quiet=2)
    ag.compile(ag.grad(ag.tanh))(1.0)
    ag.draw(ag.variable(1.0) * 2).render("svg")


def time_workload(name, mode, is_full):
    from .measure import DEFAULT_PLAN, measure_workload
    from .timing import TimingPlan, TimingWindow

    short_plan = TimingPlan(warmup=TimingWindow(0.1, 0), measurement=TimingWindow(0.25, 1))
    measurement = measure_workload(mode, name, DEFAULT_PLAN if is_full else short_plan)
    return {
        f"{name}, {mode}": measurement.median_step_seconds,
        f"{name}, {mode}, first call": measurement.first_call_seconds,
    }


def time_families(families, mode, side, is_full):
    from statistics import geometric_mean

    from .families import DEFAULT_PLAN, measure_family
    from .timing import TimingPlan, TimingWindow

    short_plan = TimingPlan(warmup=TimingWindow(0.005, 1), measurement=TimingWindow(0.015, 2))
    plan = DEFAULT_PLAN if is_full else short_plan
    return {
        f"{family}, {mode}, {side**2:,} elements": geometric_mean(
            measure_family(mode, side, family, plan)
        )
        for family in families
    }


def time_diagrams():
    from .diagrams import CASES, time_drawing

    return {f"drawing {case.title}": time_drawing(case.build_graph()) for case in CASES}


def main():
    checkout, job_json = sys.argv[1:]
    import_seconds = import_library(checkout)
    check_module_origins(checkout)

    import json

    handlers = {
        "warmup": lambda: fill_bytecode_cache(checkout),
        "workload": time_workload,
        "families": time_families,
        "drawing": time_diagrams,
        "import": lambda: {"import, excluding NumPy": import_seconds},
    }
    kwargs = json.loads(job_json)
    seconds_by_row = handlers[kwargs.pop("type")](**kwargs)
    check_module_origins(checkout)  # again, for the modules that load on first use
    print(json.dumps(seconds_by_row))


if __name__ == "__main__":
    main()
