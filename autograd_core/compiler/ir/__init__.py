"""The target-neutral intermediate representation (IR): graphs of immutable array values.

`opcodes` lists the operations, and `attributes` their static arguments. A `Builder` creates the
values of a `Graph`, `format_graph` prints it, and `verify_graph` checks its invariants.
"""

from .builder import Builder
from .graph import Check, Graph
from .layout import Layout
from .opcodes import Opcode
from .printer import format_graph
from .value import Value
from .verifier import VerificationError, verify_graph

__all__ = [
    "Builder",
    "Check",
    "Graph",
    "Layout",
    "Opcode",
    "Value",
    "VerificationError",
    "format_graph",
    "verify_graph",
]
