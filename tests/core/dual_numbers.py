"""Forward-mode differentiation with dual numbers: a tracer that the library knows nothing about."""

import numpy as np

from autograd_core.arrays.methods import ArrayMethods
from autograd_core.core.op import Op
from autograd_core.core.tracer import Tracer, enter_trace_level
from autograd_core.ops.operands import to_operand
from autograd_core.ops.registry import get_implementation

# By op name. Each maps the primal arguments and their tangents to the tangent of the result.
NONLINEAR_JVPS = {
    "multiply": lambda x, y, dx, dy: dx * y + x * dy,
    "matmul": lambda x, y, dx, dy: dx @ y + x @ dy,
    "sin": lambda x, dx: np.cos(x) * dx,
    "cos": lambda x, dx: -np.sin(x) * dx,
}
LINEAR_OPS = {"add", "subtract", "negative", "sum", "reshape", "concatenate", "stack", "assign"}


class Dual(ArrayMethods, Tracer):
    def __init__(self, primal, tangent, level):
        self.primal, self.tangent, self._trace_level = primal, tangent, level

    shape = property(lambda self: np.shape(self.primal))
    ndim = property(lambda self: len(self.shape))
    dtype = np.dtype(np.float64)

    def _process_op(self, op, arguments):
        operands, static_arguments = op.split_arguments(arguments)
        pairs = [split_dual(to_operand(operand), self._trace_level) for operand in operands]
        primals, tangents = zip(*pairs, strict=True)
        if op.name in LINEAR_OPS:
            tangent = op(*tangents, *static_arguments)
        else:
            tangent = NONLINEAR_JVPS[op.name](*primals, *tangents)
        return Dual(op(*primals, *static_arguments), tangent, self._trace_level)

    def __array_ufunc__(self, ufunc, method, *operands):
        op = get_implementation(ufunc)
        assert method == "__call__" and isinstance(op, Op)
        return op(*operands)

    def __array_function__(self, function, types, args, kwargs):
        return self.shape if function is np.shape else get_implementation(function)(*args, **kwargs)


def split_dual(value, level):
    """Return the primal and the tangent at `level`. A value of any other level is a constant."""
    if isinstance(value, Dual) and value._trace_level == level:
        return value.primal, value.tangent
    return value, np.zeros(np.shape(value))


def compute_tangent(function, x):
    """Return the derivative of `function` at `x`, along a tangent of ones."""
    with enter_trace_level() as level:
        _, tangent = split_dual(function(Dual(x, np.ones(np.shape(x)), level)), level)
    return tangent
