"""Faster equivalents of `core.forward.apply` and `core.backward.backpropagate`.

They record the same graphs and compute the same bits with fewer Python calls, and hand any case
that they do not cover to `dispatch`. tests/fast_paths compares them with the generic code.
"""

__all__: list[str] = []
