"""Reading and writing elements: `t[index]` and `t[index] = values`.

The op for reading is in gather.py, beside its VJP.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import primitives
from ..arrays.indices import has_mask, may_have_duplicates
from ..arrays.primitives import find_last_writers
from ..arrays.tracing import tracing_state
from ..arrays.transform_state import remember_error
from ..core.gradients import MaskedGradient, SparseGradient, is_known_all_true
from ..core.op import Op
from ..typing import Array, ArrayLike, Index, IndexLike
from .gather import IndexedGradient, gather, normalize_index
from .operands import to_operand


def read_elements(x: Array, key: IndexLike) -> Array:
    """Return `x[key]`, even if `x` is an ndarray and only `key` is a tensor or a traced array."""
    return gather(x, normalize_index(key, x))


def assign_elements(x: Array, key: IndexLike, values: ArrayLike, may_reuse: bool = False) -> Array:
    """Return what `x` would be after `x[key] = values`. `may_reuse` allows overwriting `x`."""
    values = to_operand(values) if isinstance(values, (list, tuple)) else values
    if getattr(values, "requires_grad", False) and x.dtype.kind != "f":
        raise remember_error(
            TypeError(
                f"assigning a tracked tensor into a tensor of {x.dtype} would round it and lose "
                "its gradient. Make the target a float tensor, with .astype(float) or ag.zeros"
            )
        )
    index = normalize_index(key, x)
    if len(index) == 1 and has_mask(index) and index[0].shape == x.shape and not np.shape(values):
        return np.where(index[0], values, x).astype(x.dtype, copy=False)
    is_in_place = may_reuse and values is not x and tracing_state.trace is None
    return (assign_in_place_op if is_in_place else assign_op)(x, values, index)


def _assign_target_vjp(g: Array | MaskedGradient, index: Index) -> SparseGradient:
    """The overwritten elements are discarded."""
    values, mask = (g.values, g.mask) if isinstance(g, MaskedGradient) else (g, None)
    if not has_mask(index):
        return IndexedGradient(g.shape, g.dtype, values, index, mask)
    is_kept = primitives.put(np.ones(g.shape, bool), False, index)
    return MaskedGradient(assign_op(values, 0, index), is_kept if mask is None else is_kept & mask)


def _assign_values_vjp(g: Array | MaskedGradient, index: Index) -> Array | MaskedGradient:
    """Each value gets the gradient of its target element, unless a later value overwrote it."""
    mask: Any
    if isinstance(g, MaskedGradient):
        mask = g.mask if g.mask.shape == g.shape else np.broadcast_to(g.mask, g.shape)
        gradient, mask = gather(g.values, index), gather(mask, index)
    else:
        gradient, mask = gather(g, index), np.True_
    if not may_have_duplicates(index):
        return gradient if is_known_all_true(mask) else MaskedGradient(gradient, mask)
    write_order = np.arange(gradient.size).reshape(gradient.shape)
    is_last = find_last_writers(g.shape, index) == write_order
    return MaskedGradient.from_selection(gradient, is_last & mask)


def _assign_in_place_forward(x: Array, values: Array, index: Index) -> Array:
    x[index] = values
    return x


assign_op = Op(
    "assign",
    lambda x, values, index: primitives.put(x, values, index),
    _assign_target_vjp,
    _assign_values_vjp,
)
assign_in_place_op = Op("assign", _assign_in_place_forward, _assign_target_vjp, _assign_values_vjp)
assign_op.accepts_masked_gradient = assign_in_place_op.accepts_masked_gradient = True
