"""The CPU's implementation of the `Backend` protocol."""

from __future__ import annotations

from functools import partial

from ....typing import DType
from ...ir import Opcode, Value
from ...ir.opcodes import SCATTER
from ...passes import Pass
from ...passes.accumulator_widening import widen_sequential_sums
from ...passes.buffer_assignment import BufferPlan
from ...passes.fusion import Kernel
from ...passes.inplace_updates import Schedule
from ...passes.layout_propagation import propagate_layouts
from . import jit
from .allocator import Workspace
from .codegen import elementwise, transpose
from .epilogue import fuse_gemm_epilogues
from .executable import CpuExecutable
from .lowering import CpuLayoutBuilder, route_matmuls_to_blas
from .scalar_batching import batch_scalar_ops

MAX_FUSED_VALUES = 48  # LLVM's time is superlinear in a loop's length, and short loops recur


class CpuBackend:
    """Compiles graphs to native code in this process.

    Args:
        target: The vector width and register count to tune for, by default the host's.
        workspace: The source of arenas, for executables that never run concurrently. By default,
            each executable has an arena of its own.
    """

    def __init__(
        self, target: jit.CpuTarget | None = None, workspace: Workspace | None = None
    ) -> None:
        self.target = target or jit.detect_host_target()
        self._workspace = workspace
        self.lowering_passes: list[Pass] = [
            widen_sequential_sums,
            route_matmuls_to_blas,
            partial(propagate_layouts, create_builder=partial(CpuLayoutBuilder, self.target)),
        ]
        self.optimization_passes: list[Pass] = [batch_scalar_ops, fuse_gemm_epilogues]

    def supports_op(self, opcode: Opcode, dtype: DType, size: int) -> bool:
        """See `Backend.supports_op`."""
        return elementwise.supports_op(opcode, dtype, size)

    def can_fuse(self, producer: Value, kernel: Kernel) -> bool:
        """See `Backend.can_fuse`."""
        return (
            producer.size > 1  # then a scalar graph of any size needs only a few distinct kernels
            and kernel.root.opcode is not SCATTER
            and len(kernel.fused) < MAX_FUSED_VALUES
            and not transpose.match_transposing_copy(producer)
        )

    def build_executable(self, schedule: Schedule, buffers: BufferPlan) -> CpuExecutable:
        """See `Backend.build_executable`."""
        return CpuExecutable(schedule, buffers, self.target, self._workspace or Workspace())
