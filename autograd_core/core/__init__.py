"""Reverse-mode automatic differentiation. Read these five modules in order:

    op.py         an operation: its forward function, and one VJP for each operand
    graph.py      the node that an op leaves behind, and the topological sort
    tensor.py     an array that points to its node
    forward.py    `apply`: run an op on tensors and record a node
    backward.py   `backpropagate`: the chain rule, from the result to the leaves

For `y = x * x`, the operator calls the op `multiply(x, x)`, which ends in `apply`. That computes
the product, and gives `y` a node whose parents are the node of `x`, twice. `y.backward()` calls
`backward`, which sends the gradient 1 through both VJPs of `multiply` and sums the two
contributions into `x.grad`.

Higher layers supply the rest of that route. `tensor_methods` binds the operators and
`Tensor.backward`, and `dispatch` converts an op's operands before it calls `apply`. Where they can,
they run the equivalents of `apply` and `backpropagate` in `fast_paths`, which give the same bits.

A node keeps a snapshot of its value and gradient, for diagrams: all of a small array, and only the
shape and dtype of a large one. A tensor's own `.grad` is filled in through its node's `owner`.

The other modules support those five:

    context.py          per-thread state: `no_grad`, name scopes and interceptors
    gradients.py        undoing broadcasting; gradients that are zero outside some elements
    storage.py          copy-on-write, which keeps saved values unchanged
    tracer.py           how an operand takes over an op, and in which order
    vjp_binding.py      how a VJP's parameter names select saved values
    interface.py        the signatures of the tensor methods that higher layers implement
"""

__all__: list[str] = []
