"""Assigning elements: its cost, its results and its errors."""

import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.arrays import primitives


def test_row_by_row_assignment_takes_linear_work(monkeypatch):
    copies = []
    for name in ("put", "scatter_add_arrays"):
        function = getattr(primitives, name)
        monkeypatch.setattr(
            primitives, name, lambda *args, f=function: copies.append(1) or f(*args)
        )
    rate, step_count = ag.variable(0.999), 2000
    tracemalloc.start()
    path = ag.ones((step_count, 100))
    for i in range(1, step_count):
        path[i] = path[i - 1] * rate
    path[-1].mean().backward()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rate.grad == pytest.approx((step_count - 1) * 0.999 ** (step_count - 2))
    assert len(copies) < 5 and peak_bytes < 10 * path.data.nbytes


def test_code_that_writes_slices_back_matches_numpy():
    def eliminate_rows(a):
        a = a.reshape(3, 3) * 1
        for i in range(3):
            pivot = a[i]
            for j in range(i + 1, 3):
                a[j] -= pivot * (a[j, i] / pivot[i])
            row = a[i]
            row *= 2
            a[i] = row
        return sum(np.diag(a).tolist())

    x = np.array([4.0, 1, 2, 1, 5, 3, 2, 1, 6])
    assert ag.value_and_grad(eliminate_rows)(x)[0] == pytest.approx(eliminate_rows(x))
    ag.check_grad(eliminate_rows, x)


@pytest.mark.parametrize(
    ("action", "error_class"),
    [
        (lambda x: x.view(), AttributeError),
        (lambda x: np.zeros_like(x, dtype=int).__setitem__(0, x[0]), TypeError),
    ],
)
def test_transform_raises_error_that_its_function_caught(action, error_class):
    def compute_sum(x):
        with suppress(error_class):
            action(x)
        return x.sum()

    with pytest.raises(error_class):
        ag.grad(compute_sum)(np.ones(2))
