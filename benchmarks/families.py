"""Forward plus backward for every family of ops, against PyTorch and HIPS autograd.

Each case is the gradient of the sum of an op's result, in float64, on a square matrix of 9 or of
1,000,000 elements. A family's result is the geometric mean over the cases that the baseline
supports.
"""

import json
import re
import statistics
import sys
from itertools import product
from typing import NamedTuple

import numpy as np

from .reporting import print_header, print_row
from .timing import TimingPlan, TimingWindow, run_json_module, time_calls

MATRIX_SIDES = 3, 1000
BASELINES = "pytorch", "autograd"
DEFAULT_PLAN = TimingPlan(warmup=TimingWindow(0.02, 1), measurement=TimingWindow(0.1, 3))


class Case(NamedTuple):
    """An expression in NumPy and in PyTorch, where `np` names the `torch` module."""

    numpy_source: str
    torch_source: str


# A string is a case with the same source in both. `x` is the input, `c` a constant of the same
# shape, `rows` an array of row indices, and `taps` a vector of length 3.
FAMILIES = {
    "arithmetic": ["x * c", "c / x", "x + c[0]", "x**3", "x * x - x"],
    "elementwise": ["np.exp(x)", "np.log(x)", "np.tanh(x)", "np.sin(x)", "np.sqrt(x)", "np.abs(x)"],
    "selection": ["np.where(c > 0, x, 0.0)", "np.maximum(x, c)", "np.clip(x, -0.5, 0.5)"],
    "special": ["special.erf(x)", "special.expit(x)", "special.gammaln(x)"],
    "reduction": [
        "np.sum(x, 0)",
        "np.mean(x, 1)",
        Case("np.max(x, 1)", "x.amax(1)"),
        "np.var(x)",
        "np.std(x, 0)",
        "np.prod(x, 1)",
    ],
    "scan": ["np.cumsum(x, 1)", "np.cumprod(x, 1)"],
    "order": [
        Case("np.sort(x.ravel())", "x.ravel().sort().values"),
        Case("np.median(x, 1)", "x.quantile(0.5, 1)"),
    ],
    "shape": [
        "x.reshape(-1)",
        "x.T",
        Case("np.roll(x, 1, 0)", "x.roll(1, 0)"),
        Case("np.flipud(x)", "x.flipud()"),
        "np.tile(x, (2, 1))",
        "np.tril(x)",
        Case("np.pad(x, 1, 'constant')", "np.nn.functional.pad(x, (1, 1, 1, 1))"),
    ],
    "joining": [
        "np.concatenate([x, c], 1)",
        "np.stack([x, x])",
        Case("np.split(x, [1])[1]", "x.tensor_split([1])[1]"),
    ],
    "indexing": ["x[1:, ::2]", "x[rows]", "x[c > 0]", "x[1, 2]", "np.diag(x)"],
    "products": [
        "x @ c",
        "x @ c[0]",
        "np.outer(x[0], c[1])",
        "np.einsum('ij,kj->ik', x, c)",
        "np.tensordot(x, c, 1)",
    ],
    "calculus": [
        "np.diff(x)",
        "np.gradient(x)[0]",
        "np.trapezoid(x)",
        Case(
            "np.convolve(x.ravel(), taps)",
            "np.conv1d(x.reshape(1, -1), taps[None, None], padding=2)",
        ),
    ],
    "linalg": [
        "np.linalg.norm(x)",
        "np.linalg.solve(x, c)",
        "np.linalg.inv(x)",
        "np.linalg.slogdet(x)[1]",
        "np.linalg.cholesky(x)",
        "np.linalg.eigh(x)[0]",
        "np.linalg.svd(x, full_matrices=False)[1]",
        "np.linalg.qr(x)[1]",
    ],
}


def get_cases(family):
    return [Case(case, case) if isinstance(case, str) else case for case in FAMILIES[family]]


def make_inputs(side, family):
    rng = np.random.default_rng(0)
    x, c = rng.uniform(0.2, 1.8, (side, side)), rng.normal(size=(side, side))
    if family == "linalg":
        x = x @ x.T / side + np.eye(side)  # positive definite
    return {"x": x, "c": c, "rows": rng.integers(side, size=side), "taps": rng.normal(size=3)}


def make_objective(source, parameter_names, inputs, xp, special):
    """Return a function of `parameter_names` that sums `source`. Other `inputs` are its globals."""
    namespace = {**inputs, "np": xp, "special": special}
    return eval(f"lambda {', '.join(parameter_names)}: np.sum({source})", namespace)


def build_eager_call(case, inputs):
    from scipy import special

    import autograd_core as ag

    gradient = ag.grad(make_objective(case.numpy_source, ["x"], inputs, np, special))
    x = inputs["x"]
    return lambda: gradient(x)


def build_compiled_call(case, inputs):
    from scipy import special

    import autograd_core as ag

    # The arrays are arguments, because a guard compares each captured array on every call.
    source = case.numpy_source
    arguments = {name: array for name, array in inputs.items() if re.search(rf"\b{name}\b", source)}
    if "[c > 0]" in source:  # a boolean index determines a shape, so it cannot be an argument
        del arguments["c"]
    gradient = ag.compile(ag.grad(make_objective(source, arguments, inputs, np, special)))
    return lambda: gradient(*arguments.values())


def build_pytorch_call(case, inputs):
    import torch

    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    x = tensors.pop("x").requires_grad_()
    objective = make_objective(case.torch_source, ["x"], tensors, torch, torch.special)

    def compute_gradient(x):
        return torch.autograd.grad(objective(x), x)

    return lambda: compute_gradient(x)


def build_autograd_call(case, inputs):
    import autograd
    import autograd.numpy as anp
    from autograd.scipy import special

    gradient = autograd.grad(make_objective(case.numpy_source, ["x"], inputs, anp, special))
    x = inputs["x"]
    return lambda: gradient(x)


# Each builder imports its own library, so that a process loads only the one that it times.
BUILDERS = {
    "eager": build_eager_call,
    "pytorch": build_pytorch_call,
    "autograd": build_autograd_call,
    "compiled": build_compiled_call,
}


def measure_family(system, side, family, plan=DEFAULT_PLAN):
    """Return the median seconds of each case, or None where a baseline cannot differentiate it."""
    case_seconds = []
    for case in get_cases(family):
        call = BUILDERS[system](case, make_inputs(side, family))
        try:
            time_calls(call, plan.warmup)
        except Exception:
            if system not in BASELINES:
                raise
            case_seconds.append(None)
        else:
            case_seconds.append(statistics.median(time_calls(call, plan.measurement)))
    return case_seconds


def measure_systems(side, round_count=3):
    """Return the seconds of each case by system and family: the median over alternating rounds."""
    rounds = [
        {system: run_json_module("benchmarks.families", system, side) for system in BUILDERS}
        for _ in range(round_count)
    ]

    def compute_medians(system, family):
        samples_by_case = zip(*[seconds[system][family] for seconds in rounds], strict=True)
        return [
            None if None in samples else statistics.median(samples) for samples in samples_by_case
        ]

    return {
        system: {family: compute_medians(system, family) for family in FAMILIES}
        for system in BUILDERS
    }


def compute_mean_speedup(case_seconds, reference_seconds):
    """Return the geometric mean speedup over the cases that the reference supports."""
    pairs = zip(case_seconds, reference_seconds, strict=True)
    return statistics.geometric_mean(
        reference / seconds for seconds, reference in pairs if reference is not None
    )


def format_family_cells(seconds, family):
    eager = seconds["eager"][family]
    mean = statistics.geometric_mean(eager)
    speedups = [compute_mean_speedup(eager, seconds[baseline][family]) for baseline in BASELINES]
    speedups.append(compute_mean_speedup(seconds["compiled"][family], eager))
    duration = f"{mean * 1e6:.0f} µs" if mean < 1e-3 else f"{mean * 1e3:.1f} ms"
    return [duration, *(f"{speedup:.2f}×" for speedup in speedups)]


def print_family_table(seconds_by_side):
    columns = []
    for side in seconds_by_side:
        columns += [f"Eager, {side**2:,}", "PyTorch", "HIPS autograd", "Compiled"]
    print_header(["Family"], columns)
    for family in FAMILIES:
        cells = []
        for seconds in seconds_by_side.values():
            cells += format_family_cells(seconds, family)
        print_row(family, *cells)


def print_compiled_slowdowns(seconds_by_side):
    print("\nCases that compiling slows by more than 5%:")
    for (side, seconds), family in product(seconds_by_side.items(), FAMILIES):
        for case, eager, compiled in zip(
            get_cases(family), seconds["eager"][family], seconds["compiled"][family], strict=True
        ):
            if compiled > 1.05 * eager:
                print(f"- `{case.numpy_source}`, {side**2:,}: {eager / compiled:.2f}×")


def main():
    if sys.argv[1:]:  # a subprocess of `measure_systems`
        system, side = sys.argv[1:]
        print(
            json.dumps({family: measure_family(system, int(side), family) for family in FAMILIES})
        )
        return
    seconds_by_side = {side: measure_systems(side) for side in MATRIX_SIDES}
    print_family_table(seconds_by_side)
    print_compiled_slowdowns(seconds_by_side)


if __name__ == "__main__":
    main()
