"""Identities that restore textbook notation for products with vectors.

The VJPs of `matmul` turn a vector into a row or a column, and drop that axis from the product.
"""

from __future__ import annotations

from .expression import MATRIX_TRANSPOSE, Expression, make_array_function, make_elementwise

NEW_AXIS_INDEX_ITEMS = {"None", "...", ":"}


def simplify_vector_product(expression: Expression) -> Expression:
    """Apply an identity at the root of `expression`, if one matches. Shape and value are kept."""
    if expression.head in ("multiply", "matmul") and len(expression.args) == 2:
        return _simplify_column_product(expression)
    if expression.head in ("index", "sum") and expression.args[0].head == "matmul":
        return _simplify_dropped_axis(expression)
    return expression


def _simplify_column_product(product: Expression) -> Expression:
    """Rewrite a product whose left operand has a new last axis."""
    left, right = product.args
    u, v = _strip_new_axes(left), _strip_new_axes(right)
    if len(u.shape) > 1 or len(v.shape) != 1 or left.shape != (*u.shape, 1):
        return product
    is_multiply = product.head == "multiply"
    is_row = right.shape == (1, *v.shape) or (is_multiply and right is v)
    if u.shape and is_row:  # u[:, None] * v, or u[:, None] @ v[None]
        return make_array_function("outer", [u, v], product.shape)
    if not u.shape and is_multiply and right is v:  # c[None] * v
        return make_elementwise("multiply", u, v)
    return product


def _simplify_dropped_axis(expression: Expression) -> Expression:
    """Rewrite the removal of an axis of length 1 from a product of two matrices."""
    left, right = expression.args[0].args
    if len(left.shape) != 2 or len(right.shape) != 2:
        return expression
    u, v = _strip_new_axes(left), _strip_new_axes(right)
    if expression.head == "index" and expression.payload == ("..., 0",):
        if right.shape == (*v.shape, 1):  # (A @ v[:, None])[..., 0]
            return make_array_function("matmul", [left, v], expression.shape)
        if not v.shape and left.shape == (*u.shape, 1):  # (u[:, None] @ c[None, None])[..., 0]
            return make_elementwise("multiply", v, u)
    elif expression.payload == ("axis=0",) and left.shape == (1, *u.shape):
        # sum(u[None] @ A, axis=0), which is shorter as B @ u if A is B.T
        args = [*right.args, u] if right.head == MATRIX_TRANSPOSE else [u, right]
        return make_array_function("matmul", args, expression.shape)
    return expression


def _strip_new_axes(expression: Expression) -> Expression:
    while expression.head == "index":
        (index,) = expression.payload
        if not NEW_AXIS_INDEX_ITEMS.issuperset(index.split(", ")):
            break
        (expression,) = expression.args
    return expression
