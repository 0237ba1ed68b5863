"""The entry points of `viz`, which they import on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from .compiler.diagram_hook import register_kernel_drawer
from .core.tensor import Tensor
from .typing import ArrayLike

if TYPE_CHECKING:
    from .viz.derive import Derivation
    from .viz.diagram import Diagram
    from .viz.player import Explanation


def draw(
    tensor: Tensor,
    *,
    depth: int | None = None,
    fold: bool | None = None,
    direction: Literal["LR", "TB"] = "LR",
) -> Diagram:
    """Draw the graph of a tensor, with its values, and its gradients after `backward()`.

    In a large graph, each module call or `name_scope` collapses into one box, and the steps of a
    loop into one step. The graph and the gradients are not modified.

    Args:
        tensor: The result of the graph, such as a loss.
        depth: The nesting level of the scopes to collapse: 0 for the whole model, 1 for its
            children, and so on. By default, the greatest at which the diagram is small.
        fold: True collapses even a small graph. False collapses only what `depth` selects.
        direction: "LR" for left to right, or "TB" for top to bottom.

    Returns:
        A diagram that displays in a notebook. `.save(path)` writes .svg, .png, .pdf or .dot, and
        `.source` is the DOT text.

    Raises:
        TypeError: If `tensor` is not a tensor.
        ValueError: If `depth` or `direction` is invalid, `tensor` is the result of a compiled
            function, or the graph has over 200,000 nodes or is too large for `fold=False`.
    """
    from .viz.draw import draw_graph

    return draw_graph(tensor, depth, fold, direction)


def explain(tensor: Tensor, gradient: ArrayLike | None = None) -> Explanation:
    """Make a player that steps through the forward pass, and then the backward pass, edge by edge.

    The graph and the gradients are not modified.

    Args:
        tensor: The result of a graph of up to 200 nodes.
        gradient: The gradient of `tensor`, as for `backward`. It is required unless `tensor` has
            one element.

    Returns:
        A player that displays in a notebook. `.html` is a self-contained page, and `.save(path)`
        writes it.

    Raises:
        TypeError: If `tensor` is not a tensor.
        ValueError: If `gradient` is missing or has another shape than `tensor`, `tensor` is the
            result of a compiled function, or the graph is too large.
        RuntimeError: If `tensor` has no graph, or `backward()` has freed values that are needed.
        CompileError: If the graph contains the result of a compiled function.
    """
    from .viz.explain import explain_graph

    return explain_graph(tensor, gradient)


def derive(y: Tensor, x: Tensor) -> Derivation:
    """Write out the chain rule for dy/dx. The graph and the gradients are not modified.

    >>> import autograd_core as ag
    >>> x = ag.variable(1.0)
    >>> ag.derive(ag.exp(x**2 + 3 * x), x).formula
    'exp(x**2 + 3*x) * (2*x + 3)'

    Args:
        y: A scalar, or an elementwise function of `x`.
        x: A variable or an intermediate result.

    Returns:
        A derivation that prints as text and displays as mathematics in a notebook. It has the
        attributes `.text`, `.latex`, `.code` and `.formula`.

    Raises:
        TypeError: If `y` is not a tensor.
        ValueError: If `x` requires no gradient or was updated while `y` was computed, or if `y` is
            neither scalar nor elementwise, is the result of a compiled function, or has over
            100,000 nodes.
        RuntimeError: If `y` has no graph, or `backward()` has freed values that are needed.
        CompileError: If the graph contains the result of a compiled function.
    """
    from .viz.derive import derive_gradient

    return derive_gradient(y, x)


def _draw_kernels(summaries: Sequence[Any]) -> Diagram:
    from .viz.kernel_graph import draw_kernels

    return draw_kernels(summaries)


register_kernel_drawer(_draw_kernels)
