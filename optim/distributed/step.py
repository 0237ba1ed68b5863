"""A step of `fit` on several ranks. It receives the global batch, and computes on one shard.

Each rank builds a loss whose average over the ranks, weighted by shard size, has the value and the
gradient of the global batch's loss. For an unweighted mean, that is the loss of its own rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import autograd_core as ag
from autograd_core.utils import pytree

from ..clipping import clip_local_grad_norm
from ..training.data_source import Batch
from ..training.reporting.loss_traits import LossTraits
from ..training.run import Run
from ..training.step import OutputConverter, Step, check_scalar_loss
from .all_reduce import reduce_across_ranks
from .shard_plan import ShardPlan
from .sharding import Shard


def make_distributed_step(
    run: Run, plan: ShardPlan, convert_outputs: OutputConverter | None, max_grad_norm: float | None
) -> Step:
    model, traits, optimizer, penalty = run.model, LossTraits(run.loss), run.rule, run.penalty
    parameters = [*model.parameters(), *optimizer.parameters]

    def run_step(*batch: np.ndarray) -> float | tuple[float, object]:
        for parameter in parameters:
            parameter.grad = None
        shard = plan.select_shard(len(batch[-1]), is_training=True)
        loss, outputs = _run_forward(model, traits, shard, batch)
        (loss if penalty is None else loss + penalty(model)).backward()
        outputs = None if convert_outputs is None else convert_outputs(outputs)
        mean_loss, outputs = _reduce_results(
            shard, traits, batch, loss, outputs, optimizer.parameters
        )
        if max_grad_norm is not None:
            clip_local_grad_norm(optimizer.parameters, max_grad_norm)
        optimizer.step()
        return mean_loss if convert_outputs is None else (mean_loss, outputs)

    return run_step


def evaluate_global_batch(
    run: Run, plan: ShardPlan, batch: Batch, convert_outputs: OutputConverter | None
) -> tuple[float, object]:
    """Return the loss of a global batch, and its converted outputs or None."""
    traits, shard = LossTraits(run.loss), plan.select_shard(len(batch[-1]), is_training=False)
    loss, outputs = _run_forward(run.model, traits, shard, batch)
    outputs = None if convert_outputs is None else convert_outputs(outputs)
    return _reduce_results(shard, traits, batch, loss, outputs)


def _run_forward(
    model: Callable[..., ag.Tensor], traits: LossTraits, shard: Shard, batch: Batch
) -> tuple[ag.Tensor, object]:
    """Return this rank's loss, and the outputs that it was computed from."""
    outputs, targets = model(*[array[shard.rows] for array in batch[:-1]]), batch[-1]
    if not _is_shardable(traits, targets):
        global_outputs = _gather_outputs(shard, outputs)
        return check_scalar_loss(traits.loss(global_outputs, targets)), global_outputs
    loss = check_scalar_loss(traits.loss(outputs, targets[shard.rows]))
    if traits.is_summed:
        return loss / shard.fraction, outputs
    if traits.has_label_weights and targets.ndim < np.ndim(outputs):
        weights = traits.compute_label_weights(targets)
        local, total = weights[shard.rows].sum(), weights.sum()
        ratio = (local + (local == 0)) / (total + (total == 0))  # a weight of 0 divides by 1
        return loss * (ratio / shard.fraction).astype(loss.dtype), outputs
    return loss, outputs


def _reduce_results(
    shard: Shard,
    traits: LossTraits,
    batch: Batch,
    loss: ag.Tensor,
    outputs: object,
    parameters: Sequence[ag.Tensor] = (),
) -> tuple[float, object]:
    """Return the global loss and outputs, and average the gradients, in one all-reduce."""
    is_local = outputs is not None and _is_shardable(traits, batch[-1])
    summands = [_make_summand(shard, x) for x in pytree.list_leaves(outputs)] if is_local else []
    (mean_loss,), sums = reduce_across_ranks(
        shard.example_count, parameters, means=[loss.numpy()], sums=summands
    )
    return mean_loss.item(), pytree.replace_leaves(outputs, sums) if is_local else outputs


def _is_shardable(traits: LossTraits, targets: np.ndarray) -> bool:
    """Return whether the loss can be computed from this rank's rows alone."""
    if not traits.is_separable:
        return False
    weights = [] if traits.takes_labels else map(traits.get_option, ("weight", "pos_weight"))
    # A weight with as many axes as the targets has a row for each row of the global batch.
    return all(weight is None or np.ndim(weight) < targets.ndim for weight in weights)


def _gather_outputs(shard: Shard, outputs: object) -> object:
    """Return the global batch's outputs, for a loss that is not separable.

    This takes an extra all-reduce. The gradient reaches only this rank's rows.
    """
    tensors = [leaf for leaf in pytree.list_leaves(outputs) if isinstance(leaf, ag.Tensor)]
    summands = [_make_summand(shard, tensor) for tensor in tensors]
    global_arrays = iter(reduce_across_ranks(shard.example_count, sums=summands).sums)

    def gather_leaf(leaf: object) -> object:
        if not isinstance(leaf, ag.Tensor):
            return leaf
        gathered = ag.Tensor(next(global_arrays), device=leaf.device)
        if not leaf.requires_grad:
            return gathered
        zero_with_gradient = np.where(np.isfinite(leaf), leaf - leaf.detach(), 0)
        return gathered + shard.pad_to_batch(zero_with_gradient / shard.fraction)

    return pytree.map_leaves(gather_leaf, outputs)


def _make_summand(shard: Shard, values: np.ndarray | ag.Tensor) -> np.ndarray:
    """Return this rank's term of a sum that concatenates the ranks' arrays."""
    array = values.numpy() if isinstance(values, ag.Tensor) else values
    return shard.pad_to_batch(array if shard.example_count else np.zeros_like(array))
