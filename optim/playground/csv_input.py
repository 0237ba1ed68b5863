"""Parsing and validation of the user's labelled 2-D points."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from autograd_core.typing import ArrayLike
from nn.data.conversion import as_numeric_array

MIN_POINT_COUNT, MAX_CLASS_COUNT = 4, 20

Labels: TypeAlias = "ArrayLike | Sequence[str]"


def validate_points(x: ArrayLike | None, y: Labels | None) -> tuple[np.ndarray, np.ndarray]:
    """Return points of shape (n, 2), and n labels, which may be numbers or strings."""
    if x is None or y is None:
        raise ValueError("pass both the points x and their labels y")
    x, y = as_numeric_array(x).astype(float), np.asarray(y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1 or x.shape != (len(y), 2):
        raise ValueError(
            f"the points must have shape (n, 2) and the labels (n,), not {x.shape} and {y.shape}"
        )
    is_missing = ~np.isfinite(x).all(axis=1) | np.isin(y.astype(str), ["", "nan", "None", "<NA>"])
    if is_missing.any():
        raise ValueError(f"point {is_missing.argmax() + 1} has a missing or infinite value")
    if len(x) < MIN_POINT_COUNT:
        raise ValueError(f"at least {MIN_POINT_COUNT} points are needed, not {len(x)}")
    y = y.astype(str) if y.dtype == object else y
    if not 2 <= (class_count := len(np.unique(y))) <= MAX_CLASS_COUNT:
        raise ValueError(f"the labels must name 2 to {MAX_CLASS_COUNT} classes, not {class_count}")
    return x, y


def parse_points(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse CSV with two numeric columns and one label column, and an optional header.

    The labels are the only text column, or else the last column.
    """
    rows, delimiter = _parse_table(text)
    # A semicolon delimiter often means that the decimal separator is a comma.
    cells = (cell for row in rows.values() for cell in row)
    has_decimal_comma = delimiter == ";" and any(
        re.fullmatch(r"[-−]?[\d.]+,\d+", cell) for cell in cells
    )
    decimal_mark = "," if has_decimal_comma else "."
    label_column = _find_label_column(list(rows.values())[1:])

    points, labels = [], []
    for line, row in rows.items():
        label = row.pop(label_column)
        numbers = [_parse_number(cell, decimal_mark) for cell in row]
        if line == next(iter(rows)) and numbers == [None, None]:
            continue  # the header
        if None in numbers:
            raise ValueError(
                f"line {line} needs two numbers such as -1234{decimal_mark}5, not {row}"
            )
        points.append(numbers)
        labels.append(label)
    return validate_points(np.array(points, float).reshape(-1, 2), labels)


def _parse_table(text: str) -> tuple[dict[int, list[str]], str]:
    """Return the three cells of each non-blank line, by line number, and the delimiter."""
    first_line = text.lstrip().splitlines()[:1]
    delimiter = max(
        ";\t,", key=lambda d: min(3, len(next(csv.reader(first_line, delimiter=d), [])))
    )
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = {line: [cell.strip() for cell in row] for line, row in enumerate(reader, 1)}
    rows = {line: row for line, row in rows.items() if any(row)}
    first_row = next(iter(rows.values()), [])
    if len(first_row) == 4 and not first_row[0]:  # pandas writes an unnamed index column
        rows = {line: row[1:] for line, row in list(rows.items())[1:]}
    for line, row in rows.items():
        if len(row) < 3 or any(row[3:]):
            raise ValueError(
                f"line {line} needs 3 columns, two numbers and a label, not {len(row)}"
            )
    return {line: row[:3] for line, row in rows.items()}, delimiter


def _find_label_column(rows: list[list[str]]) -> int:
    """Return the only text column, or else the last. "12 cm" is a malformed number, not text."""
    text_columns = [column for column in range(3) if all(row[column][:1].isalpha() for row in rows)]
    return text_columns[0] if len(text_columns) == 1 else 2


def _parse_number(text: str, decimal_mark: str) -> float | None:
    if decimal_mark == "," and "." in text:  # the point may be a thousands separator
        return None
    try:
        return float(text.replace("−", "-").replace(decimal_mark, "."))
    except ValueError:
        return None
