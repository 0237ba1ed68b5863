"""The display graph, from a computation graph to DOT.

model.py makes a `DisplayNode` for each node. collapse_scopes.py and collapse_loops.py merge display
nodes. labels.py, colors.py and gradient_statistics.py determine their appearance. layout.py
estimates the size of the result, and dot.py writes it.
"""

__all__: list[str] = []
