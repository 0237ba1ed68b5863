"""`fit`: validation of its arguments, and construction of the training loop."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from os import PathLike

from autograd_core.utils.validation import check_integer
from nn import Module

from ..distributed.communicator import get_communicator
from ..distributed.data_parallel import DataParallel
from ..distributed.loop import DistributedLoop
from ..hessian_free import HessianFree
from ..optimizer import Optimizer
from ..stop import Predicate, to_rule
from .data_source import Data, DataSource
from .history import History
from .loop import Callback, TrainingLoop, list_callbacks
from .reporting.metric_accumulator import Metric, name_metrics
from .run import LossFunction, PenaltyFunction, Run

MIN_VALIDATION_BATCH_SIZE = 256


def fit(
    model: Module,
    loss: LossFunction,
    optimizer: Optimizer | DataParallel,
    data: Data,
    *,
    epochs: int | None = None,
    batch_size: int | None = 32,
    validation: Data | None = None,
    penalty: PenaltyFunction | None = None,
    metrics: Metric | Iterable[Metric] | Mapping[str, Metric] = (),
    stop: Predicate | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    checkpoint: str | PathLike[str] | None = None,
    compile: bool | str = "auto",
    progress: bool = True,
    shuffle: bool = True,
    max_grad_norm: float | None = None,
) -> History:
    """Train `model` to minimize `loss(model(x), y) + penalty(model)`.

    >>> import nn, optim
    >>> model = nn.MLP([2, 16, 2])
    >>> optimizer = optim.Adam(model.parameters(), lr=0.05)
    >>> data = nn.datasets.moons(200)
    >>> history = fit(model, nn.CrossEntropyLoss(), optimizer, data, epochs=20, progress=False)
    >>> history["loss"][-1] < history["loss"][0]
    True

    Args:
        model: The module to train in place.
        loss: A function of `(outputs, targets)` that returns a scalar tensor.
        optimizer: An optimizer of the model's parameters. With `DataParallel`, each batch is
            sharded across the ranks.
        data: `(x, y)`, or any re-iterable collection of such batches.
        epochs: The maximum number of epochs, including those before a checkpoint.
        batch_size: For `(x, y)`, the number of examples per step. None is the full batch.
        validation: Data of either form, evaluated after every epoch.
        penalty: A function of the model that is added to the loss, such as `nn.L2(1e-4)`.
        metrics: Functions of `(outputs, targets)` to record, in a list or by name in a dict. Each
            receives the whole data set, without the labels that the loss's `ignore_index` excludes.
        stop: A rule from `optim.stop`, or a function of the `Run`. The run ends at `stop` or at
            `epochs`, whichever comes first.
        callbacks: Each is called with the `Run` after every epoch. If it has a method
            `after_step`, that is called after every step.
        checkpoint: A file that is saved after every epoch, and resumed from if it exists.
        compile: Whether to compile the step. "auto" compiles a long run whose model, loss, penalty
            and optimizer are built in, or declare `is_pure`.
        progress: Whether to show a progress bar.
        shuffle: For `(x, y)`, whether to draw a new order for each epoch.
        max_grad_norm: The norm to which the gradients are clipped before each step.

    Returns:
        The loss and the metrics of each finished epoch, also after Ctrl-C.

    Raises:
        Diverged: If the loss or a weight is no longer finite.
        TypeError: If an argument has the wrong type.
        ValueError: If the data or an argument is invalid, neither `epochs` nor `stop` is passed, or
            `checkpoint` was saved with a different configuration or by code that computes
            something else.
    """
    is_distributed = isinstance(optimizer, DataParallel) and optimizer.size > 1
    loop_class = DistributedLoop if is_distributed else TrainingLoop
    with get_communicator().synchronize_errors() if is_distributed else nullcontext():
        _check_components(model, loss, optimizer, penalty, max_grad_norm)
        run = Run(model, loss, optimizer, penalty, batch_size)
        named_metrics = name_metrics(metrics)
        validation_batch_size = batch_size and max(
            check_integer("batch_size", batch_size, minimum=1), MIN_VALIDATION_BATCH_SIZE
        )
        loop = loop_class(
            run=run,
            data=DataSource("data", data, batch_size, shuffle),
            validation=None
            if validation is None
            else DataSource("validation", validation, validation_batch_size, shuffle=False),
            compile=compile,
            metrics=named_metrics,
            epochs=None if epochs is None else check_integer("epochs", epochs, minimum=0),
            stop=None if stop is None else to_rule(stop),
            callbacks=list_callbacks(callbacks),
            shuffle=shuffle,
            max_grad_norm=max_grad_norm,
        )
        loop.fit_model(checkpoint, progress)
    return run.history


def _check_components(
    model: Module,
    loss: LossFunction,
    optimizer: Optimizer | DataParallel,
    penalty: PenaltyFunction | None,
    max_grad_norm: float | None,
) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module, not a {type(model).__name__}")
    if not callable(loss) or isinstance(loss, type):
        raise TypeError(f"loss must be a function or an instance like nn.MSELoss(), not {loss!r}")
    if not hasattr(optimizer, "step") or isinstance(optimizer, type):
        raise TypeError(
            f"optimizer must be an instance like optim.Adam(model.parameters()), not {optimizer!r}"
        )
    if penalty is not None and (not callable(penalty) or isinstance(penalty, type)):
        raise TypeError(
            f"penalty must be a function of the model, like nn.L2(0.01), not {penalty!r}"
        )
    if set(map(id, model.parameters())).isdisjoint(map(id, optimizer.parameters)):
        raise ValueError(
            "optimizer has none of this model's parameters, so training would not change it. "
            "Create it from model.parameters()"
        )
    if max_grad_norm is not None and isinstance(optimizer, HessianFree):
        raise ValueError("HessianFree limits its own steps, so it takes no max_grad_norm")
