"""Reverse-mode automatic differentiation for NumPy.

>>> import autograd_core as ag
>>> x = ag.variable(0.0)
>>> ag.exp(x**2 + 3 * x).backward()
>>> x.grad
array(3.)
"""

import typing as _typing

from numpy import (
    abs,
    absolute,
    add,
    arctan,
    broadcast_to,
    ceil,
    clip,
    cos,
    cosh,
    divide,
    dot,
    equal,
    exp,
    expand_dims,
    expm1,
    floor,
    full_like,
    greater,
    greater_equal,
    isfinite,
    isnan,
    less,
    less_equal,
    linalg,
    log,
    log1p,
    log2,
    log10,
    matmul,
    maximum,
    minimum,
    moveaxis,
    multiply,
    negative,
    not_equal,
    ones_like,
    outer,
    power,
    ravel,
    reciprocal,
    reshape,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    squeeze,
    subtract,
    swapaxes,
    tan,
    tanh,
    transpose,
    where,
    zeros_like,
)

from . import tensor_methods as _tensor_methods  # noqa: F401  (binds them to Tensor)
from ._diagrams import derive, draw, explain
from ._exports import (
    argmax,
    argmin,
    concatenate,
    get_numpy_function as _get_numpy_function,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    softmax,
    stack,
    std,
    sum,
    var,
)
from .arrays.eager_kernels import set_eager_kernels
from .arrays.tracing import host, is_compiling, is_traced
from .compiler.entry_points import accelerated, compile, register_compiler as _register_compiler
from .compiler.executable_cache import set_cache_limit
from .compiler.fused import fused
from .core.context import enable_grad, name_scope, no_grad
from .core.tensor import Tensor, topological_order, variable
from .devices import has_gpu
from .errors import CompileError
from .ops.creation import arange, array, eye, full, ones, zeros
from .ops.nn.activations import relu, sigmoid, softplus
from .ops.nn.convolution import conv, conv_transpose
from .ops.nn.linear import linear
from .ops.nn.losses import cross_entropy, pick
from .ops.nn.pooling import avg_pool, max_pool
from .ops.nn.sliding_window import padding_for, windows
from .ops.validation import checked_indices, require
from .rng import random, seed
from .transforms import (
    define_op,
    flatten,
    grad,
    gradients,
    hessian,
    hvp,
    jacobian,
    jvp,
    recompute,
    value_and_grad,
    vjp,
)
from .utils.lazy_imports import LazyAttributes as _LazyAttributes
from .utils.threads import set_threads, threads

if _typing.TYPE_CHECKING:
    from .debug import check_grad, detect_anomaly

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Tensor",
    "abs",
    "absolute",
    "accelerated",
    "add",
    "arange",
    "arctan",
    "argmax",
    "argmin",
    "array",
    "avg_pool",
    "broadcast_to",
    "ceil",
    "check_grad",
    "checked_indices",
    "clip",
    "compile",
    "concatenate",
    "conv",
    "conv_transpose",
    "cos",
    "cosh",
    "cross_entropy",
    "define_op",
    "derive",
    "detect_anomaly",
    "divide",
    "dot",
    "draw",
    "enable_grad",
    "equal",
    "exp",
    "expand_dims",
    "explain",
    "expm1",
    "eye",
    "flatten",
    "floor",
    "full",
    "full_like",
    "fused",
    "grad",
    "gradients",
    "greater",
    "greater_equal",
    "has_gpu",
    "hessian",
    "host",
    "hvp",
    "is_compiling",
    "is_traced",
    "isfinite",
    "isnan",
    "jacobian",
    "jvp",
    "less",
    "less_equal",
    "linalg",
    "linear",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "max_pool",
    "maximum",
    "mean",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "name_scope",
    "negative",
    "no_grad",
    "not_equal",
    "ones",
    "ones_like",
    "outer",
    "padding_for",
    "pick",
    "power",
    "random",
    "ravel",
    "reciprocal",
    "recompute",
    "relu",
    "require",
    "reshape",
    "seed",
    "set_cache_limit",
    "set_eager_kernels",
    "set_threads",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "tan",
    "tanh",
    "threads",
    "topological_order",
    "transpose",
    "value_and_grad",
    "var",
    "variable",
    "vjp",
    "where",
    "windows",
    "zeros",
    "zeros_like",
]

_lazy_attributes = _LazyAttributes(
    __name__,
    submodules=["debug"],
    members={"check_grad": ".debug", "detect_anomaly": ".debug"},
    fallback=_get_numpy_function,
)
if _typing.TYPE_CHECKING:  # so that `ag.einsum` is typed as a function
    __getattr__ = _get_numpy_function
else:
    __getattr__ = _lazy_attributes.load_attribute
__dir__ = _lazy_attributes.list_attributes
_register_compiler()
