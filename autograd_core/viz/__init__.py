"""Diagrams and formulas of a graph. Nothing here runs, or is imported, until one is requested.

    draw.py, explain.py, derive.py   the implementations of `ag.draw`, `ag.explain`, `ag.derive`
    kernel_graph.py                  the diagram of a compiled function's kernels

    scope_sources.py    what a module provides to diagrams: the `ScopeSource` protocol
    variable_names.py   the user's name for each node, from the variables of the calling code
    graph/              the display graph: collapsing, labels, colors and DOT
    symbolic/           formulas, from running the ops' own VJPs on symbols
    diagram.py          rendering DOT with Graphviz
    player.py, static/  the HTML page that shows the steps of `explain`
    number_format.py    short text for numbers, shapes and arrays

They read a graph through `debug/replay.py` and `debug/host_copy.py`, and never modify it.
"""

__all__: list[str] = []
