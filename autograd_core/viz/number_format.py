"""Numbers, shapes and arrays as text that is short enough for a diagram."""

from __future__ import annotations

import re

import numpy as np

from ..typing import Array, Shape

ELLIPSIS = "…"


def format_number(number: float, digits: int = 5) -> str:
    """Format with `digits` significant digits, a short exponent and a typographic minus sign."""
    if not isinstance(number, float):
        return str(number).replace("-", "−")
    text = re.sub(r"e\+?(-?)0*", r"e\1", f"{number + 0.0:.{digits}g}")  # -0.0 + 0.0 is 0.0
    return text.replace("-", "−").replace("nan", "NaN").replace("inf", "∞")


def format_shape(shape: Shape) -> str:
    """Return "2×3" for a matrix, and "3 elements" for a vector."""
    if len(shape) == 1 and shape != (1,):
        return f"{shape[0]} elements"
    return "×".join(map(str, shape))


def format_grid(values: Array | float, max_rows: int, max_columns: int) -> list[list[str]]:
    """Return the cells of an array's top left corner, with ellipses where it is truncated."""
    array = np.asarray(values)
    if array.size <= 1:
        return [[format_number(array.item()) if array.size else "empty"]]
    matrix = array.reshape(-1, array.shape[-1])
    height, width = matrix.shape
    row_count = height if height <= max_rows else max_rows - 1
    column_count = width if width <= max_columns else max_columns - 1
    corner = matrix[:row_count, :column_count].tolist()
    grid = [[format_number(element, 3) for element in row] for row in corner]
    if column_count < width:
        grid = [[*row, ELLIPSIS] for row in grid]
    if row_count < height:
        grid.append([ELLIPSIS] * len(grid[0]))
    return grid
