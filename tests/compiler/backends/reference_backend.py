"""A backend that interprets kernels with NumPy, in the buffers that the pipeline assigns."""

import numpy as np

from autograd_core.compiler.backends.report import describe_generic_kernel
from autograd_core.compiler.ir import opcodes
from autograd_core.compiler.passes.layout_propagation import propagate_layouts
from autograd_core.compiler.passes.numpy_fallback import get_ufunc


class ReferenceBackend:
    """Fuses wherever that is correct, and leaves `unsupported_ops` to NumPy calls."""

    lowering_passes = (propagate_layouts,)
    optimization_passes = ()

    def __init__(self, unsupported_ops=()):
        self.unsupported_ops = unsupported_ops

    def supports_op(self, opcode, dtype, size):
        return opcode.name not in self.unsupported_ops

    def can_fuse(self, producer, kernel):
        return True

    def build_executable(self, schedule, buffers):
        return ReferenceExecutable(schedule, buffers)


class ReferenceExecutable:
    def __init__(self, schedule, buffers):
        self.graph, self.kernels = schedule.graph, schedule.kernels
        self.output_types = [value.array_type for value in self.graph.outputs]
        self.schedule, self.buffers = schedule, buffers
        self.memory_bytes = buffers.arena_bytes

    def try_run(self, arguments):
        return 1  # there is no fast path

    def run_batch(self, batched_inputs, shared_inputs):
        return [np.empty((0, *shape), dtype) for shape, dtype in self.output_types]

    def describe_kernel(self, kernel):
        return describe_generic_kernel(kernel)

    def run(self, inputs):
        outputs = [np.empty(shape, dtype) for shape, dtype in self.output_types]
        arguments = [np.array(x, order="C") for x in inputs] + outputs
        interpreter = _Interpreter(self.buffers, arguments)
        for kernel in self.kernels[: self.schedule.commit_index]:
            interpreter.run_kernel(kernel)
        for check in self.graph.checks:
            if interpreter.view_value(check.failed):
                check.raise_error(interpreter.view_value(check.checked_value))
        for kernel in self.kernels[self.schedule.commit_index :]:
            interpreter.run_kernel(kernel)
        for index in self.schedule.updates:
            inputs[index][...] = arguments[index]
        return outputs


class _Interpreter:
    def __init__(self, buffers, arguments):
        self.buffers, self.arguments = buffers, arguments
        self.arena = np.full(buffers.arena_bytes, 255, np.uint8)  # NaN until it is written

    def view_value(self, value):
        shape, strides, offset = value.layout
        if not value.size:
            return np.empty(shape, value.dtype)
        argument_index, byte_offset = self.buffers.locate_element(value, offset)
        if value.base.opcode is opcodes.CONSTANT:
            memory = value.base.read_constant()
        else:
            memory = self.arena if argument_index is None else self.arguments[argument_index]
        byte_strides = [stride * value.dtype.itemsize for stride in strides]
        return np.ndarray(shape, value.dtype, memory, byte_offset, byte_strides)

    def run_kernel(self, kernel):
        registers = {value: self.view_value(value).copy() for value in kernel.inputs}
        root = kernel.root
        if root.opcode is opcodes.CALL_NUMPY:
            operands = [registers[operand] for operand in root.operands]
            root.attributes.call_function(operands, list(map(self.view_value, kernel.results)))
            return
        for value in kernel.values:
            registers[value] = _evaluate_value(value, *[registers[x] for x in value.operands])
        for value in kernel.outputs:
            self.view_value(value)[...] = registers[value]


def _compute_flat_indices(layout):
    grids = np.indices(layout.shape, sparse=True)
    start = np.full(layout.shape, layout.offset)
    return sum([grid * stride for grid, stride in zip(grids, layout.strides, strict=True)], start)


def _evaluate_value(value, *operands):
    opcode, attributes = value.opcode, value.attributes
    if opcode in (opcodes.COPY, opcodes.CAST):
        return operands[0].astype(value.dtype)
    if opcode is opcodes.WHERE:
        return np.where(*operands)
    if opcode.is_elementwise:
        return get_ufunc(opcode)(*operands)
    if opcode is opcodes.GATHER:
        source, indices = operands
        return source.ravel()[indices + _compute_flat_indices(attributes)]
    if opcode is opcodes.REDUCE:
        combine = getattr(np, attributes.combiner).reduce
        total = combine(operands[0], attributes.axes, attributes.accumulator_dtype, keepdims=True)
        return total.astype(value.dtype)
    if opcode is opcodes.DOT_GENERAL:
        (lhs, rhs), (lhs_dimensions, rhs_dimensions, result_rank) = operands, attributes
        return np.einsum(lhs, lhs_dimensions, rhs, rhs_dimensions, range(result_rank))
    assert opcode in (opcodes.WRITE, opcodes.SCATTER)
    target, values, *indices = operands
    result, flat_indices = target.flatten(), sum(indices, _compute_flat_indices(attributes.region))
    if attributes.accumulate:
        np.add.at(result, flat_indices, values)
    else:
        result[flat_indices] = values
    return result.reshape(value.shape)
