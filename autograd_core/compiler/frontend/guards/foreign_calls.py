"""The policy for calls from a traced function into other libraries.

A replay runs none of the function's Python, so a call is accepted only if it is known to be pure,
or if it is a getter whose result can be guarded. Any other call is rejected before it happens.
"""

from __future__ import annotations

import datetime
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
)

import numpy as np

from ....utils.refcounts import get_refcount
from .bytecode import find_referenced_names
from .code_origin import Origin, classify_class, classify_library
from .guards import CallGuard, is_immutable_scalar

_IMPURE_BUILTINS = frozenset({print, input, np.fromfile, open})
# None of these gives the function a value that depends on state. A replay does not wait.
_HARMLESS_BUILTINS = frozenset(
    {
        os.fspath,
        time.sleep,
        threading.Lock,
        sys._getframe,
        sys.exc_info,
        sys.exception,
        sys.getprofile,
        get_refcount,
        sys.getsizeof,
        sys.gettrace,
        sys.intern,
        sys.setprofile,
        sys.settrace,
    }
)
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_MEMORY_FILE_TYPES = (io.StringIO, io.BytesIO)  # one from outside the function is unguardable
_CLOCK_METHODS = ("now", "today", "utcnow")
_NATIVE_DATE_TYPES = ("datetime64", "Timestamp")
_ARRAY_FILE_METHODS = ("tofile", "dump")
# Pure helpers of `os.path` and `namedtuple` that only some versions of Python have.
_PURE_HELPERS = ("_path_normpath", "_path_splitroot", "_path_splitroot_ex", "_getframemodulename")
# These only read another library's tensor, whose contents are guarded.
_TENSOR_READERS = frozenset(
    """
    __array__ __dlpack__ __dlpack_device__ __float__ __format__ __int__ __iter__ __len__ __repr__
    clone contiguous cpu detach dim double float item numel numpy size tolist
    """.split()
)
_GETTERS = frozenset(
    """
    __get__ __getattr__ __getattribute__ __getitem__ __contains__ __len__ __bool__
    getenv getLogger isEnabledFor
    """.split()
)
_OPERATOR_NAMES = frozenset(
    """
    __call__ __getitem__ __setitem__ __contains__ __len__ __iter__ __bool__ __float__ __int__
    __index__
    """.split()
)
_NATIVE_METHOD_TYPES = (MethodDescriptorType, ClassMethodDescriptorType, BuiltinFunctionType)


def is_file_access(function: BuiltinFunctionType) -> bool:
    """Return whether a C function opens, reads or writes a file."""
    receiver = function.__self__
    if isinstance(receiver, io.IOBase):
        return not isinstance(receiver, _MEMORY_FILE_TYPES)
    if isinstance(receiver, np.ndarray):
        return function.__name__ in _ARRAY_FILE_METHODS
    return function is open or function is np.fromfile


def is_pure_builtin(function: BuiltinFunctionType) -> bool:
    """Return whether a C function reads and writes nothing but its receiver and arguments."""
    receiver, name = function.__self__, function.__name__
    if receiver is None or isinstance(receiver, ModuleType) or function.__module__:
        if function in _HARMLESS_BUILTINS or name in _PURE_HELPERS:
            return True
        module_name = function.__module__ or getattr(receiver, "__name__", None)
        if module_name is None:  # a static method
            return name == "maketrans"
        return function not in _IMPURE_BUILTINS and classify_library(module_name) is Origin.PURE
    if isinstance(receiver, _LOCK_TYPES + _MEMORY_FILE_TYPES):
        return True
    cls = _find_defining_class(receiver, name)
    if cls is None or is_file_access(function):
        return False
    if cls.__module__ == datetime.__name__:
        return name not in _CLOCK_METHODS
    origin = classify_library(cls.__module__)
    return origin in (Origin.PURE, Origin.TRANSPARENT) or is_tensor_reader(receiver, name)


def find_clock_type(code: CodeType) -> str | None:
    """Return the name of a date type through which `code` reads the clock with no call event."""
    names = {reference.name for reference in find_referenced_names(code)}
    if names.isdisjoint(_CLOCK_METHODS):
        return None
    return next((name for name in _NATIVE_DATE_TYPES if name in names), None)


def is_unknown_cython_function(obj: object) -> bool:
    """Return whether `obj` is an unknown library's Cython function, which raises no call event."""
    is_cython = callable(obj) and hasattr(type(obj), "func_code")
    return is_cython and classify_library(obj.__module__) is Origin.UNKNOWN


def _find_defining_class(receiver: object, method_name: str) -> type | None:
    classes = type(receiver).__mro__
    for cls in receiver.__mro__ + classes if isinstance(receiver, type) else classes:
        if isinstance(vars(cls).get(method_name), _NATIVE_METHOD_TYPES):
            return cls
    return None


def is_tensor_reader(receiver: object, method_name: str) -> bool:
    """Return whether a method only reads a tensor of another library, such as PyTorch."""
    return method_name in _TENSOR_READERS and hasattr(type(receiver), "__dlpack__")


def has_native_operators(cls: type) -> bool:
    """Return whether an unknown library implements `len`, indexing or a call of `cls` in C.

    Those raise no call event, so they can be neither checked nor guarded.
    """
    return any(
        name in _OPERATOR_NAMES and member is not None and not isinstance(member, FunctionType)
        for base in cls.__mro__[:-1]
        if classify_class(base) is Origin.UNKNOWN
        for name, member in list(vars(base).items())
    )


def list_arguments(frame: FrameType) -> list[object]:
    """Return the positional arguments of a frame that has just been entered."""
    code, variables = frame.f_code, frame.f_locals
    return [variables.get(name) for name in code.co_varnames[: code.co_argcount]]


def make_getter_guard(frame: FrameType) -> CallGuard | None:
    """Return a guard that repeats the call in `frame`, if that is a property or a lookup."""
    code, arguments = frame.f_code, list_arguments(frame)
    candidates = [frame.f_globals.get(code.co_name)]
    if arguments:
        candidates += [vars(cls).get(code.co_name) for cls in type(arguments[0]).__mro__]
    for candidate in candidates:
        function: Callable[..., object] | None = None
        if isinstance(candidate, property):
            function = candidate.fget
        elif isinstance(candidate, FunctionType) and code.co_name in _GETTERS:
            function = candidate
        if function is not None and getattr(function, "__code__", None) is code:
            return CallGuard(_format_call(frame, arguments), function, *arguments)
    return None


def _format_call(frame: FrameType, arguments: list[object]) -> str:
    keys = [repr(argument) for argument in arguments if is_immutable_scalar(argument)]
    return f"{format_function_name(frame)}({', '.join(keys)})"


def format_function_name(frame: FrameType) -> str:
    """Return the qualified name of the Python function that runs in `frame`."""
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"


def format_builtin_name(function: BuiltinFunctionType) -> str:
    """Return the qualified name of a C function."""
    if function.__module__ in (None, "builtins") or function is open:
        return function.__qualname__
    return f"{function.__module__.lstrip('_')}.{function.__name__}"
