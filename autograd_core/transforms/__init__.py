"""Transforms: functions from functions to functions, such as `grad`, and user-defined ops."""

from .custom_ops import define_op
from .derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .flattening import flatten
from .graph_gradients import gradients
from .rematerialization import recompute

__all__ = [
    "define_op",
    "flatten",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "recompute",
    "value_and_grad",
    "vjp",
]
