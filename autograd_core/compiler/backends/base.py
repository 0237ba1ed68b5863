"""The interface between the compiler and a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from ...typing import DType
from ..ir import Graph, Opcode, Value
from ..ir.attributes import ArrayType
from ..passes import Pass
from ..passes.buffer_assignment import BufferPlan
from ..passes.fusion import Kernel
from ..passes.inplace_updates import Schedule

Argument: TypeAlias = np.ndarray | np.generic | float
Arguments: TypeAlias = tuple[Argument, ...]  # the inputs of one call, and then its output arrays


class KernelDescription(NamedTuple):
    """A kernel, as reports and diagrams show it."""

    category: str  # "product", "loop", "copy", "table", "subprogram" or "NumPy"
    op_names: list[str]
    is_parallel: bool = False


class Executable(Protocol):
    """A compiled graph. It owns working memory, so it must not run in two threads at once."""

    @property
    def graph(self) -> Graph:
        """The graph after all passes."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        """The kernels, in execution order."""

    @property
    def output_types(self) -> Sequence[ArrayType]:
        """The shape and dtype of each output."""

    @property
    def memory_bytes(self) -> int:
        """The size of the arena and the constants that this keeps alive."""

    @property
    def try_run(self) -> Callable[[Arguments], int]:
        """The fast path of `run`: a function of the inputs and preallocated outputs.

        It returns 0 on success. Otherwise no input has changed, and the caller uses `run`.
        """

    def run(self, inputs: Sequence[Argument]) -> list[np.ndarray]:
        """Return the outputs, and update the inputs in place.

        Args:
            inputs: Arrays of the graph's shapes and dtypes, with any memory layout.

        Raises:
            Exception: The error of a failed check or NumPy call. No input has then changed.
        """

    def run_batch(
        self, batched_inputs: Sequence[np.ndarray], shared_inputs: Sequence[Argument]
    ) -> list[np.ndarray]:
        """Run once for each index along axis 0 of `batched_inputs`, which precede the others.

        Returns:
            The outputs, stacked along axis 0. They end before the first run that needs `run`, so
            they may have length 0.
        """

    def describe_kernel(self, kernel: Kernel) -> KernelDescription:
        """Return the description of one of `kernels`."""


ExecutableT = TypeVar("ExecutableT", bound=Executable, covariant=True)


class Backend(Protocol[ExecutableT]):
    """A target's policies and code generator. `pipeline` shows where each member is used."""

    @property
    def lowering_passes(self) -> Sequence[Pass]:
        """The passes that choose library calls and layouts. One must be `propagate_layouts`."""

    @property
    def optimization_passes(self) -> Sequence[Pass]:
        """The rewrites of the lowered graph, which receive it without dead values."""

    def supports_op(self, opcode: Opcode, dtype: DType, size: int) -> bool:
        """Return whether a kernel, not NumPy, applies a ufunc to `size` elements of `dtype`."""

    def can_fuse(self, producer: Value, kernel: Kernel) -> bool:
        """Return whether the loop of `kernel` should compute `producer`, one of its operands."""

    def build_executable(self, schedule: Schedule, buffers: BufferPlan) -> ExecutableT:
        """Generate the kernels of `schedule`, and allocate the memory that `buffers` plans."""
