"""Self-checking exercises for notebooks.

An unanswered exercise is `...`, or a function that raises `NotImplementedError`.

>>> slope = ...
>>> with check(slope):
...     expect(slope, 6, "the slope of x² at 3")
○ Not solved yet. Fill in the cell above, then run both cells again.
>>> slope = 9
>>> with check(slope):
...     expect(slope, 6, "the slope of x² at 3")
✗ Not right yet: the slope of x² at 3 should not be 9
>>> slope = 2 * 3
>>> with check(slope):
...     expect(slope, 6, "the slope of x² at 3")
✓ Correct.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .core.tensor import Tensor
from .utils.console import make_printable

UNSOLVED = "○ Not solved yet. Fill in the cell above, then run both cells again."
WRONG = "✗ Not right yet"
CORRECT = "✓ Correct."


@contextmanager
def check(*answers: object) -> Iterator[None]:
    """Print whether the assertions in a block hold. Any other exception propagates.

    Args:
        *answers: The values that start as `...`. While one is still `...`, the verdict is "not
            solved" and exceptions are suppressed. Functions need not be passed.
    """
    is_blank = any(answer is ... for answer in answers)
    try:
        yield
        verdict = CORRECT
    except NotImplementedError:
        verdict = UNSOLVED
    except AssertionError as error:
        verdict = f"{WRONG}: {error}" if str(error) else f"{WRONG}."
    except Exception:
        if not is_blank:
            raise
    print(make_printable(UNSOLVED if is_blank else verdict))


def expect(got: object, wanted: object, what: str = "the result", tolerance: float = 1e-4) -> None:
    """Assert that numbers, arrays or tensors are close, without revealing the expected value.

    Args:
        got: The actual value: a number, array or tensor, or a nested list of them.
        wanted: The expected value.
        what: The name of the value in the error message.
        tolerance: The relative tolerance. The absolute tolerance is `tolerance / 100`.

    Raises:
        AssertionError: If `got` is None, is not numeric, or differs in shape or value.

    >>> expect([Tensor(1.0, requires_grad=True), 2], [1, 2])
    >>> expect("6", 6)
    Traceback (most recent call last):
    AssertionError: the result should be made of numbers, not '6'
    """
    if got is None:
        raise AssertionError(f"{what} is None. Is a `return` missing?")
    actual, expected = _to_ndarray(got), _to_ndarray(wanted)
    if actual.dtype.kind not in "biuf":
        raise AssertionError(f"{what} should be made of numbers, not {actual.tolist()!r}")
    if actual.shape != expected.shape:
        raise AssertionError(f"{what} should have shape {expected.shape}, not {actual.shape}")
    if not np.allclose(actual, expected, rtol=tolerance, atol=tolerance / 100):
        actual_text = np.array2string(actual, precision=6, threshold=12)
        raise AssertionError(f"{what} should not be {actual_text}")


def _to_ndarray(value: object) -> np.ndarray:
    """Convert `value`, which may be a nested list of tensors that require gradients."""
    if isinstance(value, list | tuple):
        return np.array([_to_ndarray(item) for item in value])
    return value.numpy() if isinstance(value, Tensor) else np.asarray(value)
