"""Per-thread state that affects how ops are recorded."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import ref

from ..typing import Array
from .graph import Node, Scope
from .op import Op
from .tensor import Tensor

P = ParamSpec("P")
T = TypeVar("T")
NodeGradients = Iterator[tuple[Node, Any]]


class Interceptor:
    """Observes the ops and backward passes of one thread, inside `with intercept_ops(...)`."""

    def after_op(self, op: Op, arguments: Sequence[Any], result: Tensor) -> None:
        """Called after `op` has run on tensors, whether or not it was recorded."""

    def wrap_backward_pass(
        self, order: Sequence[Node], seed: Array, gradients: NodeGradients
    ) -> NodeGradients:
        """Return an iterator to use in place of `gradients`, which runs the pass lazily."""
        return gradients


class _Context(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.grad_mode_stack: list[bool] = []  # `grad_enabled` outside each open block
        self.scope: Scope | None = None
        self.interceptors: tuple[Interceptor, ...] = ()


context = _Context()


@contextmanager
def intercept_ops(interceptor: Interceptor) -> Iterator[None]:
    """Add `interceptor` to this thread's interceptors inside the block."""
    outer_interceptors = context.interceptors
    context.interceptors = (*outer_interceptors, interceptor)
    try:
        yield
    finally:
        context.interceptors = outer_interceptors


class _ContextDecorator:
    """A reentrant context manager that is also a function decorator."""

    __slots__ = ()

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *exception: object) -> None:
        raise NotImplementedError

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def call_in_context(*args: P.args, **kwargs: P.kwargs) -> T:
            with self:
                return function(*args, **kwargs)

        return call_in_context


class _GradMode(_ContextDecorator):
    _grad_enabled: bool

    def __enter__(self) -> None:
        context.grad_mode_stack.append(context.grad_enabled)
        context.grad_enabled = self._grad_enabled

    def __exit__(self, *exception: object) -> None:
        context.grad_enabled = context.grad_mode_stack.pop()


class no_grad(_GradMode):
    """Compute without recording a graph: `with no_grad():` or `@no_grad()`."""

    _grad_enabled = False


class enable_grad(_GradMode):
    """Record a graph again inside `no_grad()`: `with enable_grad():` or `@enable_grad()`."""

    _grad_enabled = True


class name_scope(_ContextDecorator):
    """Group the nodes that are recorded inside a `with` block or a decorated function.

    Diagrams collapse a scope into one box. Scopes nest, and modules and losses enter their own.

    >>> with name_scope("encoder"):
    ...     y = Tensor(1.0, requires_grad=True) * 2
    >>> y.node.scope.name
    'encoder'

    Args:
        name: The label of the group.
        source: The object that is being called, such as a module. The scope refers to it weakly.
    """

    __slots__ = ("_name", "_source")

    def __init__(self, name: str, source: object = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f'name_scope needs a string, as in name_scope("encoder"), not {name!r}')
        self._name = name
        self._source = None if source is None else ref(source)

    def __enter__(self) -> None:
        scope = Scope()
        scope.name = self._name
        scope.source = self._source
        scope.parent = context.scope
        context.scope = scope

    def __exit__(self, *exception: object) -> None:
        scope = context.scope
        context.scope = scope and scope.parent
