"""Source locations: distinguishes user code from libraries, and finds the user's line."""

from __future__ import annotations

import linecache
import os
import site
import sys
from functools import cache
from types import FrameType

OWN_PACKAGES = ("autograd_core", "nn", "optim")
_ROOT_DIRECTORY = os.path.dirname(os.path.abspath(sys.modules["autograd_core"].__path__[0]))
_OWN_DIRECTORIES = tuple(os.path.join(_ROOT_DIRECTORY, package, "") for package in OWN_PACKAGES)


@cache
def _list_library_directories() -> tuple[str, ...]:
    """Return the directories of the standard library and of installed packages."""
    import sysconfig  # slow to import, and seldom needed

    directories = [
        sysconfig.get_path("stdlib"),
        os.path.dirname(getattr(linecache, "__file__", "")),  # a zip file in Pyodide
        site.getusersitepackages(),  # None in Pyodide
        *site.getsitepackages(),
    ]
    return tuple(
        os.path.join(os.path.realpath(directory), "")
        for directory in directories
        # Windows lists the environment itself, which may be a project's root.
        if directory and directory != sys.prefix
    )


@cache
def is_own_file(filename: str) -> bool:
    """Return whether `filename` belongs to one of `OWN_PACKAGES`."""
    return os.path.abspath(filename).startswith(_OWN_DIRECTORIES)


@cache
def is_library_file(filename: str) -> bool:
    """Return whether `filename` belongs to Python, to an installed package or to this library."""
    return (
        filename.startswith("<frozen")
        or is_own_file(filename)
        or os.path.realpath(filename).startswith(_list_library_directories())
    )


def format_source_line(filename: str, line_number: int) -> str:
    """Return a line of source code with its location, formatted as in a traceback."""
    source = linecache.getline(filename, line_number).strip()
    return f'  File "{filename}", line {line_number}\n    {source}'.rstrip()


def _is_user_frame(frame: FrameType) -> bool:
    """The methods that `namedtuple` and `dataclass` generate have no source to show."""
    filename, namespace = frame.f_code.co_filename, frame.f_globals
    is_generated = filename == "<string>" and ("_tuple_new" in namespace or "__file__" in namespace)
    return not (is_generated or is_library_file(filename))


def get_user_line() -> str:
    """Return the innermost running line of the user's own code, formatted as in a traceback."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_user_frame(frame):
        frame = frame.f_back
    return "" if frame is None else format_source_line(frame.f_code.co_filename, frame.f_lineno)
