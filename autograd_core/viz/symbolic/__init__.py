"""Formulas of ops and of their derivatives.

expression.py defines the tree. symbolic_array.py obtains a derivative by running an op's VJP on
symbols. simplify.py and vector_products.py rewrite expressions, and printers.py formats them.
"""

__all__: list[str] = []
