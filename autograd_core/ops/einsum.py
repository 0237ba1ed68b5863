"""`einsum` as a chain of pairwise contractions, and the products that are special cases of it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.tracing import traceable
from ..core.op import Op
from ..typing import Array, ArrayLike, DTypeLike, Shape
from .indexing import read_elements
from .operands import to_operand
from .registry import implements

Labels = tuple[Hashable, ...]  # one for each axis
LabelSizes = dict[Hashable, int]


class _MatmulPlan(NamedTuple):
    """The transpositions that turn a contraction into a batched matrix product, and back."""

    x_permutation: list[int]  # to (batch, rows, inner)
    y_permutation: list[int]  # to (batch, inner, columns)
    result_permutation: list[int]  # from (batch, rows, columns)
    batch_ndim: int
    x_inner_start: int
    y_columns_start: int


@lru_cache(1024)
def _plan_matmul(left: Labels, right: Labels, result: Labels) -> _MatmulPlan:
    batch = [label for label in result if label in left and label in right]
    rows = [label for label in result if label not in right]
    columns = [label for label in result if label not in left]
    inner = [label for label in left if label not in result]
    return _MatmulPlan(
        x_permutation=[left.index(label) for label in batch + rows + inner],
        y_permutation=[right.index(label) for label in batch + inner + columns],
        result_permutation=[(batch + rows + columns).index(label) for label in result],
        batch_ndim=len(batch),
        x_inner_start=len(batch + rows),
        y_columns_start=len(batch + inner),
    )


@traceable
def contract_arrays(x: Array, y: Array, left: Labels, right: Labels, result: Labels) -> Any:
    """Contract `x` and `y`, whose axes have the labels `left` and `right`, to those of `result`."""
    plan = _plan_matmul(left, right, result)
    x, y = x.transpose(plan.x_permutation), y.transpose(plan.y_permutation)
    batch_shape = x.shape[: plan.batch_ndim]
    row_shape = x.shape[plan.batch_ndim : plan.x_inner_start]
    column_shape = y.shape[plan.y_columns_start :]
    inner_size = prod(x.shape[plan.x_inner_start :])
    a = x.reshape(*batch_shape, prod(row_shape), inner_size)
    b = y.reshape(*batch_shape, inner_size, prod(column_shape))
    product = a * b if inner_size == 1 else a @ b
    shape = batch_shape + row_shape + column_shape
    return product.reshape(shape).transpose(plan.result_permutation)


def _find_used_elements(mask: Array, labels: Labels, result: Labels) -> Array:
    """Return the mask of the operand with `labels`, given the mask of the result."""
    mask = mask.any(tuple([axis for axis, label in enumerate(result) if label not in labels]))
    shared = [label for label in result if label in labels]
    mask = mask.transpose([shared.index(label) for label in labels if label in shared])
    lengths = iter(mask.shape)
    return mask.reshape([next(lengths) if label in shared else 1 for label in labels])


# Every label is in at least two of the three lists, so each VJP is a contraction too.
contract_op: Op = Op(
    "einsum",
    lambda x, y, left, right, result: contract_arrays(x, y, left, right, result),
    lambda g, y, left, right, result: contract_op(g, y, result, right, left),
    lambda g, x, left, right, result: contract_op(x, g, left, result, right),
)
contract_op.define_mask_vjps(
    lambda mask, left, result: _find_used_elements(mask, left, result),
    lambda mask, right, result: _find_used_elements(mask, right, result),
    clears_unused_operands=True,
)


# ---- Subscripts ----


@lru_cache(1024)
def _parse_subscripts(subscripts: str) -> tuple[tuple[Labels, ...], Labels | None]:
    """Return the terms of the operands, and that of the output if there is an arrow."""

    def parse_term(term: str) -> Labels:
        if not all(letter.isalpha() for letter in term.replace("...", "")):
            raise ValueError(
                f"einsum: the subscripts {subscripts!r} may contain only letters and '...'"
            )
        return tuple([... if letter == "." else letter for letter in term.replace("...", ".")])

    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    return tuple(map(parse_term, inputs.split(","))), parse_term(output) if arrow else None


def _expand_ellipsis(term: Labels, ndim: int) -> Labels:
    """Label the n axes under "..." from -n to -1, so that they align from the right."""
    ellipsis_count = term.count(...)
    unnamed_count = ndim - (len(term) - ellipsis_count)
    if unnamed_count < 0 or (unnamed_count and not ellipsis_count) or ellipsis_count > 1:
        raise ValueError(
            f"einsum: the subscripts {list(term)} do not match an operand with {ndim} axes"
        )
    if not ellipsis_count:
        return term
    position = term.index(...)
    return (*term[:position], *range(-unnamed_count, 0), *term[position + 1 :])


def _infer_label_sizes(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> LabelSizes:
    """Return each label's length. Length 1 broadcasts between operands, but not within one."""
    sizes: LabelSizes = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        operand_sizes: LabelSizes = {}
        for label, size in zip(labels, shape, strict=True):
            can_broadcast = size == 1 or sizes.get(label, 1) in (1, size)
            if operand_sizes.setdefault(label, size) != size or not can_broadcast:
                raise ValueError(
                    f"einsum of shapes {shapes}: the axes labelled {label!r} differ in length"
                )
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    return sizes


@lru_cache(1024)
def _resolve_labels(
    terms: tuple[Labels, ...], output: Labels | None, shapes: tuple[Shape, ...]
) -> tuple[list[Labels], Labels, LabelSizes]:
    """Return each operand's labels, the result's labels, and each label's length."""
    if len(terms) != len(shapes):
        raise ValueError(
            f"einsum: the subscripts are for {len(terms)} operands, but there are {len(shapes)}"
        )
    inputs = [_expand_ellipsis(term, len(shape)) for term, shape in zip(terms, shapes, strict=True)]
    sizes = _infer_label_sizes(inputs, shapes)
    unnamed_count = sum(isinstance(label, int) and label < 0 for label in sizes)
    if output is None:
        named: list[Any] = [label for term in terms for label in term if label is not ...]
        output = (..., *sorted(label for label in named if named.count(label) == 1))
    result = _expand_ellipsis(output, len(output) - output.count(...) + unnamed_count)
    if len(set(result)) < len(result) or not sizes.keys() >= set(result):
        raise ValueError(
            f"einsum: the output labels {list(output)} must be distinct and occur in an operand"
        )
    return inputs, result, sizes


# ---- Contraction order ----


def _collect_live_labels(terms: Sequence[Labels], result: Labels, *skipped: int) -> set[Hashable]:
    """Return the labels of the result and of all the terms but those at the indices `skipped`."""
    return set(result).union(*[term for index, term in enumerate(terms) if index not in skipped])


def _simplify_operand(
    x: Array, labels: Labels, sizes: LabelSizes, live_labels: set[Hashable]
) -> tuple[Array, Labels]:
    """Take the diagonals of repeated labels, broadcast, and sum over labels that are not live."""
    if len(set(labels)) < len(labels):
        lengths = dict(zip(labels, x.shape, strict=True))
        grids = dict(zip(lengths, np.indices(list(lengths.values()), sparse=True), strict=True))
        x, labels = read_elements(x, tuple([grids[label] for label in labels])), tuple(lengths)
    full_shape = tuple([sizes[label] for label in labels])
    if x.shape != full_shape:
        x = np.broadcast_to(x, full_shape)
    summed_axes = tuple([axis for axis, label in enumerate(labels) if label not in live_labels])
    if summed_axes:
        x = x.sum(summed_axes, x.dtype if x.dtype.kind != "f" else None)
    return x, tuple(filter(live_labels.__contains__, labels))


def _choose_contraction(
    terms: Sequence[Labels], result: Labels, sizes: LabelSizes
) -> tuple[int, int, Labels]:
    """Return the indices of the two terms whose contraction is smallest, and its labels.

    `np.einsum_path` cannot replace this: its steps may have more than two operands.
    """
    if len(terms) == 2:
        return 0, 1, result
    candidates = []
    for j in range(len(terms)):
        for i in range(j):
            is_live = _collect_live_labels(terms, result, i, j).__contains__
            labels = tuple(filter(is_live, dict.fromkeys(terms[i] + terms[j])))
            candidates.append((i, j, labels))
    result_sizes = [prod([sizes[label] for label in labels]) for _, _, labels in candidates]
    return candidates[result_sizes.index(min(result_sizes))]


@implements(np.einsum)
def einsum(*operands: Any, optimize: object = False, dtype: DTypeLike | None = None) -> Array:
    if isinstance(operands[0], str):
        (subscripts, output), data = _parse_subscripts(operands[0]), operands[1:]
    else:  # operand, labels, operand, labels, ..., and optionally the output's labels
        output = tuple(operands[-1]) if len(operands) % 2 else None
        subscripts, data = tuple(map(tuple, operands[1::2])), operands[:-1:2]
    inputs = [to_operand(x) if dtype is None else to_operand(x).astype(dtype) for x in data]
    labels, result, sizes = _resolve_labels(subscripts, output, tuple([x.shape for x in inputs]))
    arrays, terms = inputs.copy(), labels.copy()
    for i in range(len(arrays)):
        live_labels = _collect_live_labels(terms, result, i)
        arrays[i], terms[i] = _simplify_operand(arrays[i], terms[i], sizes, live_labels)
    while len(arrays) > 1:
        i, j, term = _choose_contraction(terms, result, sizes)
        arrays[i], terms[i] = contract_op(arrays[i], arrays[j], terms[i], terms[j], term), term
        del arrays[j], terms[j]
    (x,), (term,) = arrays, terms
    if term == result and x is not inputs[0]:  # the result must not be the operand itself
        return x
    return x.transpose([term.index(label) for label in result])


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[int | Sequence[int]] = 2) -> Array:
    x, y = to_operand(a), to_operand(b)
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    x_axes = normalize_axis_tuple(summed[0], x.ndim)
    y_axes = normalize_axis_tuple(summed[1], y.ndim)
    if [x.shape[axis] for axis in x_axes] != [y.shape[axis] for axis in y_axes]:
        raise ValueError(
            f"tensordot of shapes {x.shape} and {y.shape}: the axes {axes} differ in length"
        )
    left = tuple(range(x.ndim))
    right = tuple(
        [x_axes[y_axes.index(axis)] if axis in y_axes else x.ndim + axis for axis in range(y.ndim)]
    )
    result = tuple([label for label in left + right if label not in x_axes])
    return contract_op(x, y, left, right, result)


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)
