"""Gradient contributions: undoing broadcasting, and gradients that are zero in some elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ..arrays.shortcuts import apply_mask
from ..arrays.tracing import tracing_state
from ..typing import Array, DType, Shape
from .graph import ArraySpec, Node
from .op import ElementwiseOp, Op
from .tracer import Tracer

# NumPy adds rows one by one. Up to this many, the relative error in float32 is below 1e-5.
MAX_FLOAT32_TERM_COUNT = 512
_sum_terms: Callable[..., Array] = np.add.reduce


def match_shape_and_dtype(contribution: Array | MaskedGradient, operand: Array | ArraySpec) -> Any:
    """Give a contribution its operand's shape and dtype, so that no VJP has to."""
    shape, dtype = operand.shape, operand.dtype
    if isinstance(contribution, MaskedGradient):
        mask = contribution.mask
        if contribution.shape != shape:
            mask = unbroadcast(np.broadcast_to(mask, contribution.shape), shape) != 0
        return MaskedGradient(match_shape_and_dtype(contribution.values, operand), mask)
    if contribution.shape != shape:
        contribution = unbroadcast(contribution, shape)
    return contribution if contribution.dtype == dtype else contribution.astype(dtype)


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """Sum `gradient` down to `shape`: broadcasting uses an element many times."""
    extra_axis_count = gradient.ndim - len(shape)
    if extra_axis_count < 0:  # `t[i] = v` ignores leading axes of length 1
        return unbroadcast(gradient, shape[-extra_axis_count:]).reshape(shape)
    is_large = gradient.size > MAX_FLOAT32_TERM_COUNT
    if extra_axis_count:
        axes = (0,) if extra_axis_count == 1 else tuple(range(extra_axis_count))
        gradient = sum_accurately(gradient, axes) if is_large else np.add.reduce(gradient, axes)
    if gradient.shape != shape:
        axes = tuple(axis for axis, length in enumerate(shape) if length == 1)
        gradient = sum_accurately(gradient, axes, keepdims=True)
    return gradient


def sum_accurately(terms: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """Return `terms.sum(axes)`, without the rounding error that NumPy has in long float32 sums."""
    shape, block_size = terms.shape, MAX_FLOAT32_TERM_COUNT // 2
    if terms.dtype != np.float32 or prod(map(shape.__getitem__, axes)) <= MAX_FLOAT32_TERM_COUNT:
        return _sum_terms(terms, axes, keepdims=keepdims)
    if isinstance(terms, Tracer) and tracing_state.trace is None:
        return terms.astype(np.float64).sum(axes, keepdims=keepdims).astype(np.float32)
    if type(terms) is not np.ndarray:  # compiled and device reductions are blocked already
        return terms.sum(axes, keepdims=keepdims)
    if terms.flags.c_contiguous:
        if axes == tuple(range(len(shape) - len(axes), len(shape))):  # NumPy sums these pairwise
            return _sum_terms(terms, axes, keepdims=keepdims)
        if axes == (0,):  # summing blocks first avoids converting every term
            split = len(terms) - len(terms) % block_size
            blocks = terms[:split].reshape(split // block_size, block_size, *shape[1:]).sum(1)
            terms = np.concatenate([blocks, terms[split:].sum(0, keepdims=True)])
    return _sum_terms(terms, axes, np.float64, keepdims=keepdims).astype(np.float32)


def is_known_all_true(mask: object) -> bool:
    """Return whether `mask` is concrete and discards nothing."""
    if type(mask) is np.ndarray:
        return np.count_nonzero(mask) == mask.size
    return mask is np.True_


def reduce_mask(mask: Array, shape: Shape) -> Array:
    """Undo broadcasting in a mask: an element of `shape` is used if any of its copies is."""
    if mask.ndim > len(shape):
        mask = mask.any(tuple(range(mask.ndim - len(shape))))
    axes = tuple(axis for axis in range(-mask.ndim, 0) if shape[axis] == 1 != mask.shape[axis])
    return mask.any(axes, keepdims=True) if axes else mask


class SparseGradient:
    """A gradient that is zero outside some elements. It supports `+`, as arrays do.

    Selection returns a `MaskedGradient`, and indexing an `IndexedGradient` (ops/gather.py).
    """

    __array_ufunc__ = None  # makes `array + sparse` call __radd__
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return prod(self.shape)

    def materialize(self, needs_mask: bool = True) -> tuple[Any, Array | None]:
        """Return the dense gradient, and the mask of the elements that were not discarded.

        The mask is None if none was. It may also be None without `needs_mask`, as for a leaf.
        """
        raise NotImplementedError

    def move_to_operand(self, node: Node) -> SparseGradient | None:
        """Return the gradient of the only operand of `node`, if that needs no dense array."""
        return None


class MaskedGradient(SparseGradient):
    """A gradient that has passed through a selection: zero, except where `mask` is true.

    In `where(x > 0, log(x), 0)` the chain rule multiplies the zero of a discarded element by the
    infinite derivative of log, and gets NaN. So the mask is propagated with the gradient, and
    clears those elements again after each op. Testing `g == 0` would hide true singularities.
    """

    def __init__(self, values: Array, mask: Array) -> None:
        self.values, self.mask = values, mask
        self.shape, self.dtype = values.shape, values.dtype

    @classmethod
    def from_selection(cls, gradient: Array, mask: Array) -> MaskedGradient:
        """Return `gradient` with the elements outside `mask` discarded."""
        return cls(apply_mask(gradient, mask), mask)

    def __add__(self, other: Array | SparseGradient) -> Any:
        if isinstance(other, MaskedGradient):
            return MaskedGradient(self.values + other.values, self.mask | other.mask)
        return NotImplemented if isinstance(other, SparseGradient) else self.values + other

    __radd__ = __add__

    def materialize(self, needs_mask: bool = True) -> tuple[Array, Array | None]:
        return self.values, self.mask if needs_mask and not is_known_all_true(self.mask) else None


def apply_masked_vjp(op: Op, index: int, gradient: Array, mask: Array, saved: Sequence[Any]) -> Any:
    """Apply a VJP to a gradient with discarded elements, and propagate the mask where possible."""
    vjp = op.vjps[index]
    if op.accepts_masked_gradient:
        return vjp(MaskedGradient(gradient, mask), saved)
    if op.is_data_movement:  # its VJP moves a mask as it moves a gradient
        is_full = type(mask) is np.ndarray and mask.shape == gradient.shape
        full_mask = mask if is_full else np.broadcast_to(mask, gradient.shape)
        return MaskedGradient(vjp(gradient, saved), vjp(full_mask, saved))
    if op.mask_vjps:
        return _apply_row_wise_vjp(op, index, gradient, mask, saved)
    if not isinstance(op, ElementwiseOp):
        return vjp(gradient, saved)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        contribution = vjp(gradient, saved)
    if isinstance(contribution, MaskedGradient):
        return MaskedGradient.from_selection(contribution.values, mask & contribution.mask)
    if contribution is gradient:  # as in an addition, so its discarded elements are still zero
        return MaskedGradient(gradient, mask)
    return MaskedGradient.from_selection(contribution, mask)


def _apply_row_wise_vjp(
    op: Op, index: int, gradient: Array, mask: Array, saved: Sequence[Any]
) -> Array | MaskedGradient:
    """An operand's element is discarded if all the results that depend on it are."""
    if mask.shape != gradient.shape:
        mask = np.broadcast_to(mask, gradient.shape)

    def find_used_elements(operand_index: int, shape: Shape) -> Array:
        return reduce_mask(op.mask_vjps[operand_index](mask, saved), shape)

    values = list(saved)
    for other in range(len(op.mask_vjps) if op.clears_unused_operands else 0):
        if op.saved_value_masks[index] >> other & 1:
            is_used = find_used_elements(other, saved[other].shape)
            if not is_known_all_true(is_used):
                values[other] = apply_mask(saved[other], is_used)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        contribution = op.vjps[index](gradient, values)
    if is_known_all_true(is_used := find_used_elements(index, contribution.shape)):
        return contribution
    return MaskedGradient.from_selection(contribution, is_used)
