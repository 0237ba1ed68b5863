"""An op: a forward function, and a vector-Jacobian product (VJP) for each operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .tracer import Tracer, find_top_tracer
from .vjp_binding import BoundVjp, Vjp, bind_vjp, find_saved_value_mask, list_saved_names

T = TypeVar("T")
SAVE_ALL = ~0  # a saved-value mask with every bit set


class Op:
    """One differentiable operation.

        multiply = Op("multiply", lambda x, y: x * y, lambda g, y: g * y, lambda g, x: g * x)

    A VJP maps `g`, the gradient of the result, to the gradient of one operand. Its other parameters
    name what it needs from the forward pass: `out`, any parameter of the forward function, or an
    operand's shape, as in `x_shape`. An operand with no gradient has None for its VJP. Parameters
    of the forward function beyond the operands are static arguments, such as an axis.

    VJPs are plain NumPy code. On arrays they compute a gradient. On tensors they also record a
    graph of that computation, which gives higher derivatives.
    """

    is_data_movement = False  # it only moves or repeats elements, as reshape does
    is_opaque = False  # it stands for a computation that was not recorded
    accepts_masked_gradient = False  # its VJPs handle a `MaskedGradient` themselves
    clears_unused_operands = False
    mask_vjps: tuple[BoundVjp, ...] = ()  # see `define_mask_vjps`

    name: str
    forward: Callable[..., Any]
    static_argument_count: int
    # For each operand: its VJP, and a bit mask of the saved values that the VJP reads.
    vjps: tuple[Any, ...] | PerOperand[BoundVjp]
    saved_value_masks: tuple[int, ...] | PerOperand[int]

    def __init__(self, name: str, forward: Callable[..., Any], *vjps: Vjp | None) -> None:
        saved_names = list_saved_names(forward, len(vjps))
        self.name = name
        self.forward = forward
        self.static_argument_count = len(saved_names) - len(vjps) - 1
        self.vjps = tuple(vjp and bind_vjp(vjp, saved_names) for vjp in vjps)
        self.saved_value_masks = tuple(
            find_saved_value_mask(vjp, saved_names) if vjp else 0 for vjp in vjps
        )

    def __call__(self, *arguments: object) -> Any:
        """Compute on plain arrays. If an operand is a tensor, it takes over to record the op."""
        for argument in arguments:
            if isinstance(argument, Tracer):  # a tensor itself defers to any higher tracer
                tracer: Any = find_top_tracer(arguments) if argument._trace_level else argument
                return tracer._process_op(self, arguments)
        return self.forward(*arguments)

    def define_mask_vjps(self, *mask_vjps: Vjp, clears_unused_operands: bool = False) -> None:
        """Declare which elements of each operand the kept elements of the result depend on.

        Args:
            *mask_vjps: One for each operand, with named parameters as in a VJP. It maps the mask
                of the result to a mask that broadcasts against the operand.
            clears_unused_operands: Whether the VJPs must read zeros in place of the other
                elements, because they sum over them, as those of matmul do.
        """
        saved_names = list_saved_names(self.forward, len(self.vjps))
        self.mask_vjps = tuple(bind_vjp(mask_vjp, saved_names) for mask_vjp in mask_vjps)
        self.clears_unused_operands = clears_unused_operands

    def split_arguments(self, arguments: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        """Return the operands and the static arguments."""
        operand_count = len(arguments) - self.static_argument_count
        return arguments[:operand_count], arguments[operand_count:]

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class ElementwiseOp(Op):
    """An op in which each element of the result depends on the same element of each operand."""


class VariadicOp(Op):
    """An op with any number of operands, and then one static argument.

    It is declared with `forward(operands, static_argument)` and `vjp(g, static_argument, index)`,
    where `index` says which operand's gradient to return.
    """

    def __init__(self, name: str, forward: Callable[..., Any], vjp: Vjp) -> None:
        self.name = name
        self.forward = lambda *arguments: forward(arguments[:-1], arguments[-1])
        self.static_argument_count = 1
        self.vjps = PerOperand(lambda index: lambda g, saved: vjp(g, saved[-2], index))
        self.saved_value_masks = PerOperand(lambda index: 0)


class PerOperand(dict[int, T]):
    """A table with a value for every operand index, for an op with any number of operands."""

    def __init__(self, make_value: Callable[[int], T]) -> None:
        super().__init__({index: make_value(index) for index in range(8)})
        self.make_value = make_value

    def __missing__(self, index: int) -> T:
        return self.make_value(index)
