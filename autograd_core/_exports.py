"""NumPy's functions under the package's name, with errors for PyTorch's keywords."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays.methods import make_method
from .ops.nn import activations
from .ops.registry import IMPLEMENTATIONS, NON_DIFFERENTIABLE_FUNCTIONS

argmax = make_method(np.argmax)
argmin = make_method(np.argmin)
concatenate = make_method(np.concatenate)
max = make_method(np.max)
mean = make_method(np.mean)
min = make_method(np.min)
stack = make_method(np.stack)
std = make_method(np.std)
sum = make_method(np.sum)
var = make_method(np.var)
log_softmax = make_method(activations.log_softmax)
logsumexp = make_method(activations.logsumexp)
softmax = make_method(activations.softmax)


def get_numpy_function(name: str) -> Callable[..., Any]:
    """Return any NumPy function that accepts tensors, so that `ag.einsum` is `np.einsum`."""
    function = np.__dict__.get(name)
    if callable(function) and (
        function in IMPLEMENTATIONS or function in NON_DIFFERENTIABLE_FUNCTIONS
    ):
        return function
    raise AttributeError(f"module 'autograd_core' has no attribute {name!r}")
