"""`DataParallel`: any optimizer, on the gradient of a batch that is sharded across ranks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd_core import Tensor, is_traced
from autograd_core.typing import Array, ArrayLike
from autograd_core.utils.validation import check_integer
from nn import Module
from nn.layers.normalization import BatchNorm, find_batch_norms

from ..clipping import clip_local_grad_norm, register_averager
from ..hessian_free import HessianFree
from ..hyperparameters import check_non_negative
from ..optimizer import Optimizer
from .all_reduce import reduce_across_ranks
from .batch_norm import make_shard_sum
from .communicator import connect_ranks, get_communicator
from .sharding import compute_shard, iterate_with_root_rng

_SAME_MODEL_HINT = "Every rank must create the same model and optimizer"


class DataParallel:
    """An optimizer for a program that runs as several ranks: `mpiexec -n 4 python train.py`.

    Every rank starts from rank 0's weights and optimizer state. A step averages the ranks'
    gradients in one all-reduce, and then takes the step of `optimizer`, whose hyperparameters and
    methods are all forwarded. `fit` shards the batches. In a custom loop, use `shards`.
    In training mode, batch normalization layers use the statistics of the global batch.

    Without mpiexec there is one rank, and the wrapper has no effect:

    >>> import autograd_core as ag, optim
    >>> w = ag.variable(1.0)
    >>> optimizer = DataParallel(optim.SGD([w], lr=0.25))
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> optimizer.rank, optimizer.size, w.item()
    (0, 1, 0.5)

    Args:
        optimizer: The optimizer to wrap.

    Attributes:
        rank: This process's index, from 0.
        size: The number of ranks.

    Raises:
        TypeError: If `optimizer` is not an `Optimizer`, or is `HessianFree`.
        ValueError: If the ranks' parameters or optimizer classes differ.
        RuntimeError: If a launcher has started several processes that MPI does not connect.
    """

    optimizer: Optimizer
    rank: int
    size: int
    # These are tensors, so that a compiled step reads their current values.
    _example_count: Tensor
    _pending_batch_size: Tensor  # of the latest global batch, or 0 once gradients are averaged

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                "DataParallel wraps an optimizer, as in DataParallel(optim.Adam(model.parameters()"
                f")), not a {type(optimizer).__name__}"
            )
        if isinstance(optimizer, HessianFree):
            raise TypeError(
                "DataParallel averages gradients, but HessianFree also needs the curvature and the "
                "loss of the global batch. Run it in one process, or choose another optimizer"
            )
        communicator = connect_ranks()
        vars(self).update(
            optimizer=optimizer,
            rank=0 if communicator is None else communicator.rank,
            size=1 if communicator is None else communicator.size,
            _example_count=Tensor(1.0),
            _pending_batch_size=Tensor(0),
        )
        self.broadcast()
        if self.size > 1:
            register_averager(self, optimizer.parameters)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise AttributeError(f"the {name} of a DataParallel cannot be changed")
        if hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self.optimizer, name, value)

    def __repr__(self) -> str:
        return f"DataParallel({self.optimizer!r})"

    def broadcast(self, model: Module | None = None) -> None:
        """Copy rank 0's parameters and optimizer state to every rank.

        Args:
            model: A module whose buffers and frozen parameters are copied too. Its batch
                normalization layers use the global batch even if they have no trained parameters.

        Raises:
            ValueError: If the ranks' tensors or optimizer classes differ.
        """
        if self.size == 1:
            return
        model_tensors = [] if model is None else [*model.parameters(), *model.buffers()]
        tensors = list({id(t): t for t in (*self.optimizer.parameters, *model_tensors)}.values())
        communicator = get_communicator()
        for description, value in (
            ("the number of tensors", len(tensors)),
            ("the tensors", list(map(_describe_tensor, tensors))),
            ("the optimizer", type(self.optimizer).__name__),
        ):
            communicator.assert_equal_across_ranks(description, value, _SAME_MODEL_HINT)
        broadcast_tensors(tensors)
        action = "is broadcasting the optimizer's state"
        state = communicator.run_on_root(action, self.optimizer.state_dict)
        if self.rank:
            self.optimizer.load_state_dict(state)
        shard_sum = make_shard_sum(self._example_count)
        for module in (*find_batch_norms(tensors), *([] if model is None else model.modules())):
            if isinstance(module, BatchNorm):
                module.shard_sum = shard_sum

    # ---- Sharding ----

    @property
    def examples(self) -> float:
        """This rank's weight in averages. `shard` sets it to the rank's number of rows.

        Assign it if each rank loads its own batches, and their sizes differ.
        """
        return self._example_count.item()

    @examples.setter
    def examples(self, count: float) -> None:
        self._example_count.assign(check_non_negative("examples", count))

    def shard(self, *arrays: Array | Sequence[object], smallest: int = 1) -> Any:
        """Select this rank's rows of a batch that all ranks have: `x, y = optimizer.shard(x, y)`.

        A rank that would have no rows receives some of rank 0's, with weight zero.

        Args:
            *arrays: The arrays of the global batch, all of one length.
            smallest: The minimum number of rows per shard.

        Returns:
            A tuple with the shard of each array, or the shard itself for a single array.

        Raises:
            ValueError: If the arrays are empty or differ in length.
        """
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) != 1 or not lengths[0]:
            raise ValueError(f"shard needs arrays of one length above 0, not of lengths {lengths}")
        min_shard_size = check_integer("smallest", smallest, minimum=1)
        shard = compute_shard(lengths[0], min_shard_size, self.rank, self.size)
        if self.size > 1:
            self._start_batch(shard.batch_size)
        self.examples = shard.example_count
        results = tuple(array[shard.rows] for array in arrays)
        return results if len(results) > 1 else results[0]

    def _start_batch(self, batch_size: int) -> None:
        """Average accumulated gradients before the ranks' weights change with the batch size.

        Averaging again later leaves that part unchanged, since it is then equal on all ranks.
        """
        pending_batch_size = self._pending_batch_size.item()
        if is_traced(pending_batch_size):
            must_average = any(p.grad is not None for p in self.optimizer.parameters)
        else:
            must_average = pending_batch_size not in (0, batch_size)
        if must_average:
            self.average_gradients()
        self._pending_batch_size.assign(batch_size)

    def shards(
        self, batches: Iterable[Array | Sequence[Array]], smallest: int = 1
    ) -> Iterator[Any]:
        """Shard each batch: `for x, y in optimizer.shards(nn.data.batches(...))`.

        All ranks shuffle identically, and in the loop's body each draws its own dropout masks.

        Args:
            batches: The global batches, each an array or a tuple of arrays.
            smallest: The minimum number of rows per shard.

        Yields:
            The result of `shard` for each batch.
        """
        for batch in iterate_with_root_rng(batches) if self.size > 1 else batches:
            arrays = batch if isinstance(batch, tuple | list) else [batch]
            yield self.shard(*arrays, smallest=smallest)

    # ---- A step ----

    def average(self, value: ArrayLike) -> Any:
        """Average a value over the ranks, weighted by `examples`. Every rank must call this.

        Args:
            value: A number, an array or a tensor, such as the loss.

        Returns:
            The mean, as a NumPy scalar or array.
        """
        array = (value if isinstance(value, Tensor) else Tensor(value)).numpy()
        array = array if array.dtype.kind == "f" else array.astype(np.float64)
        if self.size > 1:
            (array,) = reduce_across_ranks(self.examples, means=[array]).means
        return array[()]

    def average_gradients(self) -> None:
        """Replace each `.grad` by its mean over the ranks. `step` and clipping call this."""
        if self.size > 1:
            reduce_across_ranks(self.examples, self.optimizer.parameters)
            self._pending_batch_size.assign(0)

    def step(self, max_grad_norm: float | None = None) -> None:
        """Average the gradients, and take the wrapped optimizer's step.

        Args:
            max_grad_norm: The norm to which the averaged gradients are clipped before the step.
        """
        self.average_gradients()
        if max_grad_norm is not None:
            clip_local_grad_norm(self.optimizer.parameters, max_grad_norm)
        self.optimizer.step()


def broadcast_tensors(tensors: Sequence[Tensor]) -> None:
    """Copy the values of rank 0's tensors to every rank."""
    communicator = get_communicator()
    arrays = communicator.run_on_root(
        "is broadcasting tensors", lambda: [tensor.numpy() for tensor in tensors]
    )
    if communicator.rank:
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.assign(array)


def _describe_tensor(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}{'' if tensor.requires_grad else ' frozen'}"
