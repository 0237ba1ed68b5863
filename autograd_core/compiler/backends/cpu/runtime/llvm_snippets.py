"""Fragments of LLVM IR that the executor and the thread pool share."""

from __future__ import annotations

import ctypes

from ..object_layout import WORD_BYTES


def format_field_load(name: str, llvm_type: str, base: str, byte_offset: int) -> str:
    """Return IR that sets `%name.ptr` to `%base + byte_offset`, and `%name` to the value there."""
    address = f"%{name}.ptr = getelementptr i8, ptr %{base}, i64 {byte_offset}"
    return f"{address}\n  %{name} = load {llvm_type}, ptr %{name}.ptr"


def format_word_load(name: str, llvm_type: str, base: str, word_index: int) -> str:
    """Return `format_field_load` for an offset in words."""
    return format_field_load(name, llvm_type, base, word_index * WORD_BYTES)


def format_pointer(address: int) -> str:
    """Return a pointer constant."""
    return f"inttoptr (i64 {address} to ptr)"


def get_function_address(library: ctypes.CDLL, name: str) -> int:
    """Return the address of the function `name` in `library`."""
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0


def format_python_api(name: str) -> str:
    """Return a pointer constant for a function of CPython's stable ABI."""
    return format_pointer(get_function_address(ctypes.pythonapi, name))
