"""The LLVM IR of the command buffer interpreter. `executor` specifies the protocol."""

from __future__ import annotations

import numpy as np

from ..object_layout import (
    ARRAY_DATA_OFFSET,
    ARRAY_DTYPE_OFFSET,
    ARRAY_FLAGS_OFFSET,
    ARRAY_NDIM_OFFSET,
    ARRAY_SHAPE_OFFSET,
    TUPLE_ITEMS_OFFSET,
    TUPLE_LENGTH_OFFSET,
    TYPE_OFFSET,
)
from .llvm_snippets import format_field_load, format_pointer, format_python_api, format_word_load

SUCCESS, INPUT_MISMATCH, CHECK_FAILED = range(3)  # the status of a run
CHECK_COMMAND = 1  # in place of a kernel's address

# The word indices of the fields of each record, after its first.
SPEC_DTYPE, SPEC_FLAGS, SPEC_NDIM, SPEC_SCALAR_TYPE, SPEC_SHAPE = range(1, 6)
RELOCATION_ARGUMENT, RELOCATION_OFFSET, RELOCATION_WORDS = range(1, 4)
COMMAND_WORD_COUNT, COMMAND_ARGUMENTS = range(1, 3)

ENTRY_POINTS = ("execute", "execute_batch", "dispatch")  # each is a `PyCFunction`


def format_executor_module() -> str:
    """Return the module that defines `ENTRY_POINTS`. It embeds addresses of this process."""
    return _format_validation() + _format_interpreter() + _format_entry_points()


def _format_tuple_unpacking(name: str) -> str:
    """Define `%name.count`, and the range of items from `%name.items` to `%name.end`."""
    return f"""{format_field_load(f"{name}.count", "i64", name, TUPLE_LENGTH_OFFSET)}
  %{name}.items = getelementptr i8, ptr %{name}, i64 {TUPLE_ITEMS_OFFSET}
  %{name}.end = getelementptr ptr, ptr %{name}.items, i64 %{name}.count"""


def _format_return(singleton: object) -> str:
    """Return a new reference to an object that lives as long as the interpreter."""
    pointer = format_pointer(id(singleton))
    return f"call void {format_python_api('Py_IncRef')}(ptr {pointer})\n  ret ptr {pointer}"


def _format_validation() -> str:
    return f"""
define i1 @matches_spec(ptr %input, ptr %spec) nounwind {{
entry:
  {format_field_load("type", "i64", "input", TYPE_OFFSET)}
  %is_array = icmp eq i64 %type, {id(np.ndarray)}
  br i1 %is_array, label %check_header, label %check_scalar
check_scalar:
  {format_word_load("expected_type", "i64", "spec", SPEC_SCALAR_TYPE)}
  %type_matches = icmp eq i64 %type, %expected_type
  ret i1 %type_matches
check_header:
  {format_field_load("dtype", "i64", "input", ARRAY_DTYPE_OFFSET)}
  {format_field_load("flags", "i32", "input", ARRAY_FLAGS_OFFSET)}
  {format_field_load("ndim", "i32", "input", ARRAY_NDIM_OFFSET)}
  {format_field_load("shape", "ptr", "input", ARRAY_SHAPE_OFFSET)}
  {format_word_load("expected_dtype", "i64", "spec", SPEC_DTYPE)}
  {format_word_load("expected_flags", "i32", "spec", SPEC_FLAGS)}
  {format_word_load("expected_ndim", "i32", "spec", SPEC_NDIM)}
  %masked_flags = and i32 %flags, %expected_flags
  %dtype_matches = icmp eq i64 %dtype, %expected_dtype
  %flags_match = icmp eq i32 %masked_flags, %expected_flags
  %ndim_matches = icmp eq i32 %ndim, %expected_ndim
  %storage_matches = and i1 %dtype_matches, %flags_match
  %header_matches = and i1 %storage_matches, %ndim_matches
  br i1 %header_matches, label %axis_loop, label %mismatch
axis_loop:
  %axis = phi i32 [0, %check_header], [%next_axis, %check_length]
  %is_shape_checked = icmp eq i32 %axis, %ndim
  br i1 %is_shape_checked, label %match, label %check_length
check_length:
  %length.ptr = getelementptr i64, ptr %shape, i32 %axis
  %length = load i64, ptr %length.ptr
  %shifted_spec = getelementptr i64, ptr %spec, i32 %axis
  {format_word_load("expected_length", "i64", "shifted_spec", SPEC_SHAPE)}
  %next_axis = add i32 %axis, 1
  %length_matches = icmp eq i64 %length, %expected_length
  br i1 %length_matches, label %axis_loop, label %mismatch
match:
  ret i1 1
mismatch:
  ret i1 0
}}

; Return the first relocation, or null unless the objects from %items to %end match the input specs.
define ptr @validate_inputs(ptr %buffer, ptr %items, ptr %end) nounwind {{
entry:
  br label %spec_loop
spec_loop:
  %spec = phi ptr [%buffer, %entry], [%next_spec, %check_input]
  %input.ptr = phi ptr [%items, %entry], [%next_input.ptr, %check_input]
  %word_count = load i64, ptr %spec
  %is_terminator = icmp eq i64 %word_count, 0
  br i1 %is_terminator, label %match, label %check_count
check_count:
  %is_missing = icmp eq ptr %input.ptr, %end
  br i1 %is_missing, label %mismatch, label %check_input
check_input:
  %input = load ptr, ptr %input.ptr
  %input_matches = call i1 @matches_spec(ptr %input, ptr %spec)
  %next_spec = getelementptr i64, ptr %spec, i64 %word_count
  %next_input.ptr = getelementptr ptr, ptr %input.ptr, i64 1
  br i1 %input_matches, label %spec_loop, label %mismatch
match:
  %relocations = getelementptr i64, ptr %spec, i64 1
  ret ptr %relocations
mismatch:
  ret ptr null
}}
"""


def _format_interpreter() -> str:
    return f"""
; Relocate and run the commands, and return whether a check failed. An argument index beyond the
; %item_count items refers to %output. Unless %strides is null, each argument advances by its stride
; times %run_index. A scalar stores its value at the offset of an array's data pointer.
define i1 @run_commands(ptr %buffer, ptr %relocations, ptr %items, i64 %item_count, ptr %output,
                        ptr %strides, i64 %run_index) nounwind {{
entry:
  br label %relocation_loop
relocation_loop:
  %relocation = phi ptr [%relocations, %entry], [%next_relocation, %store_address]
  %word_index = load i64, ptr %relocation
  %commands = getelementptr i64, ptr %relocation, i64 1
  %is_relocated = icmp eq i64 %word_index, 0
  br i1 %is_relocated, label %command_loop, label %select_argument
select_argument:
  {format_word_load("argument_index", "i64", "relocation", RELOCATION_ARGUMENT)}
  %is_item = icmp slt i64 %argument_index, %item_count
  br i1 %is_item, label %load_item, label %load_data
load_item:
  %item.ptr = getelementptr ptr, ptr %items, i64 %argument_index
  %item = load ptr, ptr %item.ptr
  br label %load_data
load_data:
  %argument = phi ptr [%item, %load_item], [%output, %select_argument]
  {format_word_load("offset", "i64", "relocation", RELOCATION_OFFSET)}
  {format_field_load("data", "ptr", "argument", ARRAY_DATA_OFFSET)}
  {format_field_load("type", "i64", "argument", TYPE_OFFSET)}
  %is_array = icmp eq i64 %type, {id(np.ndarray)}
  %base = select i1 %is_array, ptr %data, ptr %data.ptr
  %is_single_run = icmp eq ptr %strides, null
  br i1 %is_single_run, label %store_address, label %apply_stride
apply_stride:
  %stride.ptr = getelementptr i64, ptr %strides, i64 %argument_index
  %stride = load i64, ptr %stride.ptr
  %run_offset = mul i64 %stride, %run_index
  %strided_offset = add i64 %offset, %run_offset
  br label %store_address
store_address:
  %byte_offset = phi i64 [%offset, %load_data], [%strided_offset, %apply_stride]
  %address = getelementptr i8, ptr %base, i64 %byte_offset
  %word.ptr = getelementptr i64, ptr %buffer, i64 %word_index
  store ptr %address, ptr %word.ptr
  %next_relocation = getelementptr i64, ptr %relocation, i64 {RELOCATION_WORDS}
  br label %relocation_loop
command_loop:
  %command = phi ptr [%commands, %relocation_loop], [%next_command, %call_kernel],
                     [%next_command, %test_condition]
  %kernel_address = load i64, ptr %command
  %is_terminator = icmp eq i64 %kernel_address, 0
  br i1 %is_terminator, label %success, label %decode_command
decode_command:
  {format_word_load("word_count", "i64", "command", COMMAND_WORD_COUNT)}
  %kernel_arguments = getelementptr i64, ptr %command, i64 {COMMAND_ARGUMENTS}
  %next_command = getelementptr i64, ptr %command, i64 %word_count
  %is_check = icmp eq i64 %kernel_address, {CHECK_COMMAND}
  br i1 %is_check, label %test_condition, label %call_kernel
call_kernel:
  %kernel = inttoptr i64 %kernel_address to ptr
  call void %kernel(ptr %kernel_arguments)
  br label %command_loop
test_condition:
  %condition.ptr = load ptr, ptr %kernel_arguments
  %condition = load i8, ptr %condition.ptr
  %has_failed = icmp ne i8 %condition, 0
  br i1 %has_failed, label %check_failed, label %command_loop
check_failed:
  ret i1 1
success:
  ret i1 0
}}
"""


def _format_entry_points() -> str:
    release_gil = f"%thread_state = call ptr {format_python_api('PyEval_SaveThread')}()"
    acquire_gil = f"call void {format_python_api('PyEval_RestoreThread')}(ptr %thread_state)"
    load_buffer = format_field_load("buffer", "ptr", "buffer_array", ARRAY_DATA_OFFSET)
    validate_inputs = (
        "%relocations = call ptr @validate_inputs(ptr %buffer, ptr %args.items, ptr %args.end)"
    )
    run_commands = "@run_commands(ptr %buffer, ptr %relocations, ptr %args.items, i64 %args.count"
    return f"""
define ptr @execute(ptr %buffer_array, ptr %args) nounwind {{
  {_format_tuple_unpacking("args")}
  {load_buffer}
  {validate_inputs}
  %is_mismatch = icmp eq ptr %relocations, null
  br i1 %is_mismatch, label %mismatch, label %run
run:
  {release_gil}
  %has_failed = call i1 {run_commands}, ptr null, ptr null, i64 0)
  {acquire_gil}
  br i1 %has_failed, label %check_failed, label %success
success:
  {_format_return(SUCCESS)}
check_failed:
  {_format_return(CHECK_FAILED)}
mismatch:
  {_format_return(INPUT_MISMATCH)}
}}

; The last of %args holds the run count, and then the strides.
define ptr @execute_batch(ptr %buffer_array, ptr %args) nounwind {{
entry:
  {_format_tuple_unpacking("args")}
  {load_buffer}
  {format_word_load("header_array", "ptr", "args.end", -1)}
  {format_field_load("header", "ptr", "header_array", ARRAY_DATA_OFFSET)}
  %run_count = load i64, ptr %header
  %strides = getelementptr i64, ptr %header, i64 1
  {validate_inputs}
  {release_gil}
  %is_mismatch = icmp eq ptr %relocations, null
  br i1 %is_mismatch, label %exit, label %run_loop
run_loop:
  %run_index = phi i64 [0, %entry], [%next_run_index, %run]
  %is_complete = icmp eq i64 %run_index, %run_count
  br i1 %is_complete, label %exit, label %run
run:
  %has_failed = call i1 {run_commands}, ptr null, ptr %strides, i64 %run_index)
  %next_run_index = add i64 %run_index, 1
  br i1 %has_failed, label %exit, label %run_loop
exit:
  %completed_count = phi i64 [0, %entry], [%run_index, %run_loop], [%run_index, %run]
  {acquire_gil}
  %result = call ptr {format_python_api("PyLong_FromLongLong")}(i64 %completed_count)
  ret ptr %result
}}

; In the tuple %candidates, each command buffer is followed by the arguments of np.empty.
define ptr @dispatch(ptr %candidates, ptr %args) nounwind {{
entry:
  {_format_tuple_unpacking("args")}
  {_format_tuple_unpacking("candidates")}
  br label %candidate_loop
candidate_loop:
  %candidate = phi ptr [%candidates.items, %entry], [%next_candidate, %validate]
  %is_exhausted = icmp eq ptr %candidate, %candidates.end
  br i1 %is_exhausted, label %no_match, label %validate
validate:
  %buffer_array = load ptr, ptr %candidate
  {load_buffer}
  {validate_inputs}
  %next_candidate = getelementptr ptr, ptr %candidate, i64 2
  %is_mismatch = icmp eq ptr %relocations, null
  br i1 %is_mismatch, label %candidate_loop, label %allocate_output
allocate_output:
  {format_word_load("output_type", "ptr", "candidate", 1)}
  %output = call ptr {format_python_api("PyObject_CallObject")}(
      ptr {format_pointer(id(np.empty))}, ptr %output_type)
  %has_raised = icmp eq ptr %output, null
  br i1 %has_raised, label %exit, label %run
run:
  call i1 {run_commands}, ptr %output, ptr null, i64 0)
  br label %exit
exit:
  ret ptr %output
no_match:
  {_format_return(NotImplemented)}
}}
"""
