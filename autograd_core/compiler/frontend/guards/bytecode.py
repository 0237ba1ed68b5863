"""Static analysis of one code object: the names that it reads and writes."""

from __future__ import annotations

import dis
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_CACHED_CODE_COUNT = 4096
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")


class NameScope(Enum):
    """Where a name is looked up. String constants count as attributes, for `getattr`."""

    GLOBAL = auto()
    CELL = auto()
    IMPORT = auto()
    ATTRIBUTE = auto()


_SCOPES_BY_OPNAME_SUFFIX = {
    "GLOBAL": NameScope.GLOBAL,
    "GLOBALS": NameScope.GLOBAL,
    "NAME": NameScope.GLOBAL,
    "DEREF": NameScope.CELL,
    "CLASSDEREF": NameScope.CELL,
}


class NameReference(NamedTuple):
    """One use of a name other than a local variable."""

    scope: NameScope
    name: str
    line_number: int


class Access(NamedTuple):
    """A dotted expression such as `self.rng.normal`, and what the code does with it.

    Attributes:
        names: The variable, and then the attributes.
        is_global: Whether the variable is a global.
        is_write: Whether the last name, or an item of its object, is assigned or deleted.
    """

    names: tuple[str, ...]
    is_global: bool
    is_write: bool
    line_number: int


def iterate_nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the functions, classes and comprehensions that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_nested_code(constant)


def _get_line_number(instruction: dis.Instruction, code: CodeType) -> int:
    return (instruction.positions and instruction.positions.lineno) or code.co_firstlineno


def _get_scope(instruction: dis.Instruction) -> NameScope:
    if instruction.opname == "IMPORT_NAME":
        return NameScope.IMPORT
    return _SCOPES_BY_OPNAME_SUFFIX.get(instruction.opname.split("_")[-1], NameScope.ATTRIBUTE)


@lru_cache(_CACHED_CODE_COUNT)
def find_referenced_names(code: CodeType) -> tuple[NameReference, ...]:
    """Return each global, closure variable, import and attribute in `code`."""
    references = []
    for instruction in dis.get_instructions(code):
        opname, argument = instruction.opname, instruction.argval
        if "FAST" in opname or opname in ("LOAD_CLOSURE", "MAKE_CELL"):
            continue
        # A tuple holds names in `case Point(x=0)` and in `for name in ("a", "b")`.
        references += [
            NameReference(_get_scope(instruction), name, _get_line_number(instruction, code))
            for name in (argument if type(argument) is tuple else [argument])
            if type(name) is str
        ]
    return tuple(references)


@lru_cache(_CACHED_CODE_COUNT)
def find_accesses(code: CodeType) -> tuple[Access, ...]:
    """Return the dotted expressions in `code`. The parts of one start at one source position."""
    expressions: defaultdict[object, list[dis.Instruction]] = defaultdict(list)
    for instruction in dis.get_instructions(code):
        if instruction.positions and instruction.positions.lineno:
            start = instruction.positions.lineno, instruction.positions.col_offset
            expressions[start].append(instruction)
    accesses = []
    for instructions in expressions.values():
        named = [x for x in instructions if _is_name_access(x)]
        if named:
            names = tuple(dict.fromkeys(x.argval for x in named))
            is_global = _get_scope(named[0]) is NameScope.GLOBAL
            is_write = any(_is_shared_write(x, code) for x in instructions)
            accesses.append(Access(names, is_global, is_write, _get_line_number(named[0], code)))
    return tuple(accesses)


def _is_name_access(instruction: dis.Instruction) -> bool:
    return (
        type(instruction.argval) is str
        and instruction.opname.startswith(("LOAD_", "STORE_", "DELETE_"))
        and instruction.opname not in ("LOAD_CONST", "LOAD_CLOSURE")
    )


def _is_shared_write(instruction: dis.Instruction, code: CodeType) -> bool:
    """Return whether `instruction` writes to anything but the function's own variables."""
    action, _, destination = instruction.opname.partition("_")
    if instruction.opname in _ITEM_STORES:
        return True
    if action not in ("STORE", "DELETE"):
        return False
    if destination == "ATTR":
        return code.co_name != "__init__"  # whose object is new
    is_nonlocal = destination == "DEREF" and instruction.argval in code.co_freevars
    return is_nonlocal or destination == "GLOBAL"
