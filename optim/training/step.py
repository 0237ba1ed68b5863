"""One training step of `fit`, in a single process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core import Tensor
from autograd_core.utils import pytree

from ..clipping import clip_local_grad_norm
from ..hessian_free import HessianFree
from .run import Run

# From a batch's arrays to its loss, or to (loss, outputs) if there is an `OutputConverter`.
Step = Callable[..., Any]
OutputConverter = Callable[[object], object]  # copies the model's outputs out of the graph
# From the inputs and the targets to the loss and the outputs. It updates the parameters.
_Update = Callable[[Sequence[np.ndarray], np.ndarray], tuple[Tensor, object]]


def make_step(
    run: Run, convert_outputs: OutputConverter | None, max_grad_norm: float | None
) -> Step:
    if isinstance(run.optimizer, HessianFree):
        update = _make_hessian_free_update(run, run.optimizer)
    else:
        update = _make_gradient_update(run, max_grad_norm)

    def run_step(*batch: np.ndarray) -> float | tuple[float, object]:
        loss, outputs = update(batch[:-1], batch[-1])
        return loss.item() if convert_outputs is None else (loss.item(), convert_outputs(outputs))

    return _wrap_for_gpu(run_step) if run.is_on_gpu else run_step


def _wrap_for_gpu(step: Step) -> Step:
    return lambda *batch: step(*move_to_gpu(batch))


def _make_gradient_update(run: Run, max_grad_norm: float | None) -> _Update:
    model, compute_loss, optimizer, penalty = run.model, run.loss, run.optimizer, run.penalty
    trained_ids = set(map(id, optimizer.parameters))
    untrained_parameters = [p for p in model.parameters() if id(p) not in trained_ids]

    def update_model(inputs: Sequence[np.ndarray], targets: np.ndarray) -> tuple[Tensor, object]:
        optimizer.zero_grad()
        for parameter in untrained_parameters:  # or their gradients accumulate over the whole run
            parameter.grad = None
        outputs = model(*inputs)
        loss = check_scalar_loss(compute_loss(outputs, targets))
        (loss if penalty is None else loss + penalty(model)).backward()
        if max_grad_norm is not None:
            clip_local_grad_norm(optimizer.parameters, max_grad_norm)
        optimizer.step()
        return loss, outputs

    return update_model


def _make_hessian_free_update(run: Run, optimizer: HessianFree) -> _Update:
    model, compute_loss, penalty = run.model, run.loss, run.penalty

    def update_model(inputs: Sequence[np.ndarray], targets: np.ndarray) -> tuple[Tensor, object]:
        first_pass: list[tuple[Tensor, list[np.ndarray]]] = []

        def run_forward() -> Tensor:
            outputs = model(*inputs)
            if not first_pass:
                first_pass.append((outputs, [buffer.numpy() for buffer in model.buffers()]))
            return outputs

        loss = optimizer.step(
            run_forward,
            lambda outputs: check_scalar_loss(compute_loss(outputs, targets)),
            None if penalty is None else lambda: penalty(model),
        )
        ((outputs, buffer_values),) = first_pass
        for buffer, values in zip(model.buffers(), buffer_values, strict=True):
            buffer.assign(values)  # running statistics count a batch once, not once per evaluation
        return loss, outputs

    return update_model


def move_to_gpu(batch: Sequence[np.ndarray]) -> tuple[Tensor, ...]:
    return tuple([Tensor(array, device="cuda") for array in batch])


def check_scalar_loss(loss: Tensor) -> Tensor:
    if not isinstance(loss, Tensor) or loss.size != 1:
        raise ValueError(
            f"loss must return a scalar tensor, not a {type(loss).__name__} of shape "
            f"{np.shape(loss)}. Reduce it with .mean(), and keep it in the graph"
        )
    return loss


def to_loss_input(outputs: object) -> object:
    """Copy a pytree of tensors, to NumPy arrays unless on the GPU. Anything else gives None."""
    if isinstance(outputs, Tensor):
        return outputs.numpy() if outputs.device == "cpu" else Tensor(outputs.detach())
    is_convertible = all(isinstance(leaf, Tensor) for leaf in pytree.list_leaves(outputs))
    return pytree.map_leaves(to_loss_input, outputs) if is_convertible else None


def to_metric_input(outputs: object) -> np.ndarray:
    if not isinstance(outputs, Tensor):
        raise TypeError(
            f"metrics need a model that returns a tensor, not a {type(outputs).__name__}"
        )
    return outputs.numpy()
