"""Batching of a long run of scalar operations into a table, which a few short loops interpret.

The operations are grouped by their depth in the graph and their signature. Those in one group are
independent, so the processor overlaps them, and one loop serves them all:

    for i in range(op_count):
        results[i] = op(slots[operand_slots[i, 0]], slots[operand_slots[i, 1]])
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count, filterfalse, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from ....typing import DType
from ...ir import Graph, Layout, Value
from ...ir.attributes import Constant
from ...ir.graph import rewrite_graph
from ...ir.opcodes import ADD, CONSTANT, COPY, MULTIPLY, VIEW
from .codegen import elementwise
from .codegen.llvm_builder import INT64, LlvmFunctionBuilder
from .opcodes import SCALAR_TABLE, ScalarGroup, ScalarTable
from .runtime.launch import ElementPointer, KernelLaunch

MIN_BATCHED_OPS = 64  # in a shorter run, each operation is a launch
SLOT_DTYPE = np.dtype("V8")  # holds a scalar of any dtype
SLOT_INDEX_DTYPE = np.dtype(np.int32)
_get_operands = attrgetter("operands")

_Instructions = dict[Value, tuple[str, tuple[Value, ...]]]  # each value's op name and operands


class ScalarGroupSpec(NamedTuple):
    """The `KernelSpec` of the loop for all groups of one signature."""

    op_name: str
    dtypes: tuple[DType, ...]  # of the result, and then of the operands

    def emit_function(self) -> LlvmFunctionBuilder:
        """Return the LLVM function of (slots, operand_slots, results, op_count)."""
        builder, (result_dtype, *operand_dtypes) = LlvmFunctionBuilder(), self.dtypes
        slots, operand_slots, results = (builder.load_argument("ptr") for _ in range(3))
        with builder.emit_loop(builder.load_argument("i64")) as op_index:
            row = builder.offset_pointer(
                operand_slots, SLOT_INDEX_DTYPE, op_index, len(operand_dtypes)
            )
            operands = []
            for column, dtype in enumerate(operand_dtypes):
                slot = builder.load_vector(
                    builder.offset_pointer(row, SLOT_INDEX_DTYPE, column), SLOT_INDEX_DTYPE, 1
                )
                address = builder.offset_pointer(slots, INT64, slot.cast_to(INT64).extract_lane(0))
                operands.append(builder.load_vector(address, dtype, 1))
            address = builder.offset_pointer(results, INT64, op_index)
            builder.store_vector(
                address, elementwise.emit_op(self.op_name, *operands, result_dtype=result_dtype)
            )
        return builder


def batch_scalar_ops(graph: Graph) -> Graph:
    """Replace each long run of scalar operations by a table, and copies of its live slots."""
    computed = [value for value in graph.values if value.opcode.needs_kernel]
    groups = groupby(computed, lambda value: not value.shape and value.opcode.is_elementwise)
    runs = [list(group) for is_scalar, group in groups if is_scalar]
    runs = [run for run in runs if len(run) >= MIN_BATCHED_OPS]
    if not runs:
        return graph
    use_counts = graph.count_uses()
    batched = set(chain.from_iterable(runs))
    views = defaultdict(list)  # these move to after the table that computes their operand
    for value in graph.values:
        if value.opcode is VIEW and value.base in batched:
            views[value.base].append(value)
    batched.update(*views.values())

    replacements: dict[Value, Value] = {}
    expansions = {}
    for run in runs:
        table, slot_views = _build_table(run, use_counts)
        expansion = expansions[run[-1]] = [table.operands[0], table]
        for value, slot_view in slot_views.items():
            replacements[value] = Value(COPY, (slot_view,), (), value.dtype)
            expansion += [slot_view, value, *views[value]]
    order = []
    for value in graph.values:
        if value not in batched:
            order.append(value)
        elif value in expansions:
            order += expansions[value]
    return rewrite_graph(graph, replacements, order)


def _build_table(
    run: Sequence[Value], use_counts: Mapping[Value, int]
) -> tuple[Value, dict[Value, Value]]:
    """Return the table, and a view of its slot for each value that is used outside `run`."""
    instructions = _select_instructions(run, use_counts)
    all_operands = chain.from_iterable(map(itemgetter(1), instructions.values()))
    depths = dict.fromkeys(filterfalse(instructions.__contains__, all_operands), 0)
    inputs = list(depths)
    groups: dict[tuple[int, str, tuple[DType, ...]], list[Value]] = defaultdict(list)
    for value, (op_name, operands) in instructions.items():
        depth, operand_dtypes = 0, []
        for operand in operands:  # faster than `max` and `map`, for so few
            operand_dtypes.append(operand.dtype)
            if depths[operand] > depth:
                depth = depths[operand]
        depths[value] = depth + 1
        groups[depth, op_name, (value.dtype, *operand_dtypes)].append(value)
    keys = sorted(groups, key=itemgetter(0))  # by depth
    members = [value for key in keys for value in groups[key]]
    slots = dict(zip(inputs + members, count()))

    # The leading 0 is the operand slot of the groups that copy the inputs.
    rows = map(itemgetter(1), map(instructions.__getitem__, members))
    operand_slots = np.array(
        [0, *map(slots.__getitem__, chain.from_iterable(rows))], SLOT_INDEX_DTYPE
    )
    data = Value(
        CONSTANT, (), operand_slots.shape, SLOT_INDEX_DTYPE, Constant(operand_slots.tobytes())
    )
    scalar_groups = [
        ScalarGroup(op_name, dtypes, len(groups[depth, op_name, dtypes]))
        for depth, op_name, dtypes in keys
    ]
    attributes = ScalarTable(tuple(scalar_groups))
    table = Value(SCALAR_TABLE, (data, *inputs), (len(slots),), SLOT_DTYPE, attributes)

    inner_use_counts = Counter(chain.from_iterable(map(_get_operands, run)))
    exported = [
        value for value in instructions if use_counts[value] > inner_use_counts.get(value, 0)
    ]
    return table, {value: _make_slot_view(table, slots[value], value.dtype) for value in exported}


def _make_slot_view(table: Value, slot: int, dtype: DType) -> Value:
    layout = Layout((), (), slot * SLOT_DTYPE.itemsize // dtype.itemsize)
    return Value(VIEW, (table,), (), dtype, layout)


def _select_instructions(run: Sequence[Value], use_counts: Mapping[Value, int]) -> _Instructions:
    """Return the instructions for `run`. A product whose only use is a sum is fused into it."""
    instructions: _Instructions = {}
    for value in run:
        instructions[value] = value.opcode.name, value.operands
        if value.opcode is ADD and value.dtype.kind == "f":
            for term, addend in value.operands[::-1], value.operands:
                if term.opcode is MULTIPLY and use_counts[term] == 1 and term in instructions:
                    del instructions[term]
                    instructions[value] = "multiply_add", (*term.operands, addend)
                    break
    return instructions


def plan_table_launches(table: Value) -> list[KernelLaunch]:
    """Return a launch that copies each input to its slot, and then one for each group."""
    operand_slots, *inputs = table.operands
    launches = [
        KernelLaunch(
            ScalarGroupSpec(COPY.name, (value.dtype, value.dtype)),
            [
                ElementPointer(value, value.layout.offset),
                ElementPointer(operand_slots, 0),
                ElementPointer(table, slot),
                1,
            ],
        )
        for slot, value in enumerate(inputs)
    ]
    slot, row_offset = len(inputs), 1
    for op_name, dtypes, op_count in table.get_attributes(ScalarTable).groups:
        addresses = (
            ElementPointer(table, 0),
            ElementPointer(operand_slots, row_offset),
            ElementPointer(table, slot),
        )
        launches.append(KernelLaunch(ScalarGroupSpec(op_name, dtypes), [*addresses, op_count]))
        slot, row_offset = slot + op_count, row_offset + op_count * (len(dtypes) - 1)
    return launches
