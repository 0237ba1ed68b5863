"""Target-independent passes. `pipeline` runs them, and backends supply their policies.

A `Pass` maps a graph to an equivalent graph, and modifies no value. `fusion`, `inplace_updates`
and `buffer_assignment` then turn the final graph into kernels and buffer offsets.
"""

from collections.abc import Callable
from typing import TypeAlias

from ..ir import Graph

Pass: TypeAlias = Callable[[Graph], Graph]

__all__ = ["Pass"]
