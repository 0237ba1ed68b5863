"""Command buffers, and the native interpreter that runs them.

LLVM compiles only kernels. The sequence of launches is data, so its length costs no compile time.

A command buffer is an array of 64-bit words in three sections, each terminated by a zero word:

    input specs   (word_count, dtype, flags, ndim, scalar_type, *shape)   one per input
    relocations   (word_index, argument_index, byte_offset)               one per pointer to patch
    commands      (kernel, word_count, *arguments)                        one per launch or check

A run receives a tuple of arguments, the inputs and then the outputs, and has three phases:

1. Validation. Each input must be an exact `ndarray` with the spec's dtype object, shape and flags,
   or else an exact `scalar_type`. Otherwise the run returns `INPUT_MISMATCH`, and has no effect.
   Outputs are not validated.
2. Relocation. Each word `word_index` of the buffer is set to the data address of its argument, plus
   `byte_offset`. Since this writes to the buffer, two threads must not run it at once.
3. Execution. Each `kernel` is the address of a `void kernel(ptr arguments)`, which is called with
   the address of the command's arguments. If `kernel` is `CHECK_COMMAND`, the run instead returns
   `CHECK_FAILED` if the byte that its one argument points to is nonzero. Checks precede all updates
   of inputs. After the last command, the run returns `SUCCESS`.

The buffer holds raw addresses. Its owner must keep the kernels and their memory alive.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from ....ir import Value
from ....ir.attributes import Input
from ....passes.buffer_assignment import BufferLocation
from ...base import Arguments
from .. import jit
from ..object_layout import C_CONTIGUOUS_FLAG, WRITEABLE_FLAG, MethodDefinition
from .executor_llvm import (
    COMMAND_ARGUMENTS,
    ENTRY_POINTS,
    RELOCATION_WORDS,
    SPEC_SHAPE,
    format_executor_module,
)

Command: TypeAlias = tuple[int, list[int | BufferLocation]]  # a kernel's address, and its arguments

_METH_O = 0x8  # the calling convention of a built-in function with one argument
_create_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@cache
def _compile_entry_points() -> dict[str, MethodDefinition]:
    """Define the entry points as built-in functions, which are faster to call than ctypes'."""
    kernels = jit.compile_module(format_executor_module(), ENTRY_POINTS)
    definitions = {
        name: MethodDefinition(name.encode(), kernel.address, _METH_O, None)
        for name, kernel in zip(ENTRY_POINTS, kernels, strict=True)
    }
    # Never freed, since a daemon thread may run them while the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((definitions, kernels)))
    return definitions


def make_executor(command_buffer: np.ndarray) -> Callable[[Arguments], int]:
    """Return a function that runs `command_buffer` without the GIL, and returns the status."""
    return _create_builtin(ctypes.byref(_compile_entry_points()["execute"]), command_buffer, None)


def make_batch_executor(command_buffer: np.ndarray) -> Callable[[Arguments], int]:
    """Return a function that runs `command_buffer` repeatedly, and returns the successful count.

    Its last argument is an int64 array: the number of runs, and then the bytes by which each other
    argument advances per run. The caller guarantees that those addresses are valid.
    """
    definition = _compile_entry_points()["execute_batch"]
    return _create_builtin(ctypes.byref(definition), command_buffer, None)


def make_dispatcher(
    candidates: Sequence[tuple[np.ndarray, tuple[object, ...]]],
) -> Callable[[Arguments], Any]:
    """Return a function that runs the first command buffer that accepts its inputs.

    That function returns the new output array, or `NotImplemented` if no buffer matches. It holds
    the GIL, so no two threads use a buffer at once.

    Args:
        candidates: Command buffers without checks, each with the shape and dtype of its one output.
    """
    items = tuple([item for candidate in candidates for item in candidate])
    return _create_builtin(ctypes.byref(_compile_entry_points()["dispatch"]), items, None)


def encode_command_buffer(
    inputs: Sequence[Value], updated_indices: Collection[int], commands: Sequence[Command]
) -> np.ndarray:
    """Return a command buffer.

    Args:
        inputs: The inputs to validate.
        updated_indices: The indices of the inputs that must be writeable arrays.
        commands: The commands. An argument that is a `BufferLocation` is relocated in each run.
    """
    updated = set(updated_indices)
    spec_words: list[int] = []
    for index, value in enumerate(inputs):
        spec_words += _encode_input_spec(value, index in updated)
    command_words: list[int] = []
    relocations: list[tuple[int, BufferLocation]] = []
    for kernel_address, arguments in commands:
        command_words += [kernel_address, COMMAND_ARGUMENTS + len(arguments)]
        for argument in arguments:
            if isinstance(argument, BufferLocation):
                relocations.append((len(command_words), argument))
                command_words.append(0)
            else:
                command_words.append(argument)
    commands_start = (len(spec_words) + 1) + (RELOCATION_WORDS * len(relocations) + 1)
    relocation_words = [
        word for index, location in relocations for word in (commands_start + index, *location)
    ]
    return np.array([*spec_words, 0, *relocation_words, 0, *command_words, 0], np.int64)


def _encode_input_spec(value: Value, is_updated: bool) -> list[int]:
    """Types and dtypes are identified by their addresses, and 0 matches none."""
    scalar_type, ndim = value.dtype.type, len(value.shape)
    flags = C_CONTIGUOUS_FLAG | (WRITEABLE_FLAG if is_updated else 0)
    if value.get_attributes(Input).is_python_float:  # its promotion differs from a float64's
        dtype_address, type_address = 0, id(float)
    else:
        dtype_address = id(np.dtype(scalar_type))
        type_address = 0 if ndim or is_updated else id(scalar_type)
    return [SPEC_SHAPE + ndim, dtype_address, flags, ndim, type_address, *value.shape]
