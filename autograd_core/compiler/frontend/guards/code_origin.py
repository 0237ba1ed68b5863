"""Classification of code by what the tracer may assume about it.

Other libraries declare nothing about their purity, so they are listed here by module name. A
module that is not listed is unknown, and calls into it are guarded or rejected.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ....utils.source_info import OWN_PACKAGES, is_library_file, is_own_file

Namespace = dict[str, Any]


class Origin(Enum):
    """Who wrote some code, and so how much of it the tracer checks."""

    ENGINE = auto()  # this library, which keeps its state in tensors and in guarded attributes
    USER = auto()  # its names are guarded, and its calls are checked
    TRANSPARENT = auto()  # as pure as the calls that it makes, which are checked
    PURE = auto()  # a function of its arguments, unless it uses a file
    EXEMPT = auto()  # runs on behalf of the interpreter or a tool, and not of the function
    UNKNOWN = auto()


_MODULES_BY_ORIGIN = {
    Origin.PURE: """
        numpy scipy pandas mpmath sympy opt_einsum einops attr attrs typing_extensions
        builtins abc annotationlib array ast base64 binascii bisect cmath codecs colorsys
        contextvars copyreg dataclasses decimal encodings enum fractions graphlib hashlib heapq
        inspect itertools json keyword math numbers operator pickle pprint re reprlib statistics
        string struct textwrap types typing unicodedata zlib
        _abc _bisect _blake2 _codecs _collections _contextvars _decimal _functools _hashlib _heapq
        _json _md5 _operator _pickle _random _sha1 _sha2 _sha256 _sha3 _sha512 _sre _statistics
        _string _struct _typing _weakref
    """,
    Origin.TRANSPARENT: """
        argparse collections contextlib copy datetime functools genericpath ntpath pathlib
        posixpath random
    """,
    Origin.EXEMPT: """
        importlib _frozen_importlib _frozen_importlib_external zipimport
        warnings _py_warnings linecache traceback weakref _weakrefset llvmlite
        bdb pdb debugpy pydevd _pydevd_bundle _pydev_bundle ipdb coverage
    """,
}
_ORIGINS_BY_PACKAGE = {
    package: origin for origin, names in _MODULES_BY_ORIGIN.items() for package in names.split()
} | dict.fromkeys(OWN_PACKAGES, Origin.ENGINE)

# These only ask whether their level is enabled, and then call the function that has the effect.
_LOGGING_FUNCTIONS = frozenset("debug info warning error exception critical log".split())


def get_package_name(module_name: object) -> str:
    """Return the top-level package of a module."""
    return str(module_name).partition(".")[0]


def is_pure_library(module_name: str) -> bool:
    """Return whether the package of `module_name`, which need not be loaded, is listed as pure."""
    return _ORIGINS_BY_PACKAGE.get(get_package_name(module_name)) is Origin.PURE


def classify_library(module_name: object) -> Origin:
    """Return the origin of an installed or built-in module."""
    package = get_package_name(module_name)
    if package in _ORIGINS_BY_PACKAGE:
        return _ORIGINS_BY_PACKAGE[package]
    return Origin.USER if _is_client_package(package) else Origin.UNKNOWN


@cache
def _is_client_package(package: str) -> bool:
    """Return whether an installed package is built on this library, as a user's own may be."""
    if package in sys.stdlib_module_names:
        return False
    return any(
        _is_engine_object(value)
        for name, module in list(sys.modules.items())
        if get_package_name(name) == package and type(module) is ModuleType
        for value in list(vars(module).values())
    )


def _is_engine_object(obj: object) -> bool:
    if type(obj) is ModuleType:
        return get_package_name(vars(obj).get("__name__")) in OWN_PACKAGES
    is_definition = type(obj) in (type, FunctionType)
    return is_definition and get_package_name(getattr(obj, "__module__", "")) in OWN_PACKAGES


def _classify_file(filename: str, module_name: object) -> Origin:
    if not is_library_file(filename) or module_name == "__main__":
        return Origin.USER
    if is_own_file(filename):
        return Origin.ENGINE
    return classify_library(module_name)


def classify_module(namespace: Mapping[str, Any]) -> Origin:
    """Return the origin of the module whose `__dict__` is `namespace`."""
    name = namespace.get("__name__")
    if filename := namespace.get("__file__"):
        return _classify_file(filename, name)
    is_library = name != "__main__" and get_package_name(name) in sys.modules
    is_library = is_library and (namespace.get("__spec__") is not None or "." in str(name))
    return classify_library(name) if is_library else Origin.USER


def classify_class(cls: type) -> Origin:
    """Return the origin of the module that defines `cls`."""
    module = sys.modules.get(cls.__module__)
    return Origin.USER if module is None else classify_module(getattr(module, "__dict__", {}))


def classify_code(code: CodeType, namespace: Namespace, root_globals: object = None) -> Origin:
    """Return the origin of `code`, whose globals are `namespace`.

    The module of the compiled function, whose globals are `root_globals`, is never unknown.
    """
    module_name = namespace.get("__name__")
    if code.co_filename.startswith("<") and namespace.get("__file__"):  # as by `dataclass`
        return classify_module(namespace)
    if code.co_filename == "<string>" and "_tuple_new" in namespace:  # made by `namedtuple`
        return Origin.PURE
    if module_name == "logging" and code.co_name in _LOGGING_FUNCTIONS:
        return Origin.TRANSPARENT
    origin = _classify_file(code.co_filename, module_name)
    return Origin.USER if origin is Origin.UNKNOWN and namespace is root_globals else origin
