"""Tensors from outside a traced function, as the live state of its program.

While any thread traces, five slots of `Tensor` are replaced by properties. This is the only patch
to the engine. The tracing thread sees a captured copy of each tensor that it did not create, and
that copy holds traced arrays. So the engine runs unchanged, no tensor can be missed, and a trace
that fails has nothing to undo. In other threads the properties forward to the slots in C: those
threads see the real tensors, and run no additional Python code.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, Protocol
from weakref import ref

import numpy as np

from ...arrays.device import get_device, reject_if_tracing
from ...arrays.tracing import activate_trace, tracing_state
from ...core.context import context
from ...core.graph import NOTHING_SAVED, VARIABLE, Node, Released, make_node, snapshot_value
from ...core.op import Op, PerOperand
from ...core.tensor import Tensor
from ...errors import CompileError
from ...views.functions import is_scalar
from ...views.tracking import StridedViews, get_layout
from ..ir.value import Value
from .patching import AttributePatcher, ThreadLocalCallable, make_thread_local_callable

_SLOT_NAMES = ("_value", "_grad", "_node", "_is_data_exported", "_aliases")
_SLOTS = {name: vars(Tensor)[name] for name in _SLOT_NAMES}
_ARRAY_SLOTS = ("_value", "_grad")
_ROOT_ALIAS_TYPES = (type(None), dict)  # of a tensor whose layout is that of its array
_UNREAD = object()


class CapturingTrace(Protocol):
    """The part of a trace that capturing a tensor needs."""

    def add_input(self, example: Any, /) -> Any:
        """Return a traced array for a new input of the program."""

    def ensure_traced(self, data: Any, /) -> Any:
        """Return `data` as a traced array."""

    def make_unsupported_error(self, problem: str, hint: str, /) -> CompileError:
        """Return the error for code that cannot be compiled."""


def _raise_boundary_error(*_: object) -> NoReturn:
    raise CompileError(
        "a gradient cannot pass between compiled and eager code. Compile the whole step, with "
        "its backward() or ag.grad, or use .detach() if no gradient should pass here"
    )


class _BoundaryReleased(Released):
    def load_values(self, node: Node) -> NoReturn:
        _raise_boundary_error()


COMPILED_BOUNDARY = Op("compiled", lambda: None)  # between a compiled graph and an eager one
COMPILED_BOUNDARY.vjps = PerOperand(lambda index: _raise_boundary_error)
COMPILED_BOUNDARY.is_opaque = True
BOUNDARY_RELEASED = _BoundaryReleased()


def get_tensor_signature(tensor: Tensor) -> tuple[object, ...]:
    """Return the signature of `tensor`: all its properties that a trace depends on."""
    value, node = tensor._value, tensor._node
    is_leaf = node and node.op is VARIABLE
    is_dense = value.ndim < 2 or (
        type(value) is np.ndarray
        and value.flags.c_contiguous
        and type(tensor._aliases) in _ROOT_ALIAS_TYPES
    )
    layout = None if is_dense else _find_strided_layout(tensor)
    return (
        value.shape,
        value.dtype,
        is_leaf,
        tensor._origin == "user",
        get_device(value),
        not value.ndim and is_scalar(tensor),
        None if layout is None else layout.strides,
    )


def _find_strided_layout(tensor: Tensor) -> np.ndarray | None:
    """Return an array with the strides of `tensor`, unless any reshape of it is a view."""
    if tensor.ndim < 2 or (layout := get_layout(tensor)).flags.c_contiguous:
        return None
    return layout


def _make_captured_aliases(tensor: Tensor) -> dict[int, object] | None:
    """In a trace, `tensor` is a root. It keeps what decides whether a result is a view of it."""
    if (layout := _find_strided_layout(tensor)) is not None:
        return StridedViews(layout)
    return None if tensor.ndim or tensor._aliases is None else {}


class CapturedTensor:
    """A captured tensor: the slots that the tracing thread sees, and what the trace did to them.

    Attributes:
        signature: The signature of the real tensor.
        initial_node: The node that replaced the real one.
        value_input: The program's input for the value.
        grad_input: The program's input for the gradient, if one existed and was read.
        is_written_with_grad_enabled: Whether the value was assigned outside `no_grad()`.
        is_grad_read: Whether the real gradient was read. A step that first clears it never does.
    """

    def __init__(self, trace: CapturingTrace, tensor: Tensor) -> None:
        self._trace, self.tensor = trace, tensor
        with activate_trace(None):
            self.signature = get_tensor_signature(tensor)
            value, node = tensor._value, tensor._node
            self._aliases = _make_captured_aliases(tensor)
        reject_if_tracing(get_device(value))
        self._value = trace.add_input(value if value.ndim else value[()])
        self._grad: Any = _UNREAD
        self._is_data_exported = False
        self._node = self.initial_node = node and self._make_placeholder_node(node)
        self.value_input: Value = self._value.value
        self.is_grad_read = self.is_written_with_grad_enabled = False
        self.grad_input: Value | None = None

    def _make_placeholder_node(self, real_node: Node) -> Node:
        node = make_node(VARIABLE, (), NOTHING_SAVED, snapshot_value(self._value))
        if real_node.op is not VARIABLE:  # its history is outside the program
            node = make_node(COMPILED_BOUNDARY, (node,), BOUNDARY_RELEASED, node.value)
        node.owner = ref(self.tensor)
        return node

    def read_gradient(self) -> Any:
        """Return the traced gradient or None. The first read makes the real one an input."""
        if self._grad is _UNREAD:
            with activate_trace(None):
                gradient = self.tensor.grad
            self._grad = None if gradient is None else self._trace.add_input(gradient)
            self.is_grad_read, self.grad_input = True, self._get_gradient_value()
        return self._grad

    def write_slot(self, name: str, value: object) -> None:
        """Assign to the slot `name`. A constant array becomes a traced one."""
        if name == "_value" and context.grad_enabled:
            self.is_written_with_grad_enabled = True
        is_array = name in _ARRAY_SLOTS and value is not None
        setattr(self, name, self._trace.ensure_traced(value) if is_array else value)

    def is_value_written(self) -> bool:
        """Return whether the trace has changed the value."""
        return self._value.value is not self.value_input

    def is_grad_written(self) -> bool:
        """Return whether the trace has set, changed or cleared the gradient."""
        if self._grad is _UNREAD:
            return False
        return not self.is_grad_read or self._get_gradient_value() is not self.grad_input

    def _get_gradient_value(self) -> Value | None:
        return None if self._grad is None else self._grad.value


class TensorState:
    """The tensors of one trace.

    Attributes:
        captured_tensors: The captured tensors by `id`, in order of first use.
        created_tensors: The live tensors that were created during the trace, by `id`.
    """

    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self.captured_tensors: dict[int, CapturedTensor] = {}
        self.created_tensors: dict[int, ref[Tensor]] = {}

    def capture_tensor(self, tensor: Tensor) -> CapturedTensor:
        """Return the captured form of a tensor from outside the trace."""
        if id(tensor) not in self.captured_tensors:
            self.captured_tensors[id(tensor)] = CapturedTensor(self._trace, tensor)
        return self.captured_tensors[id(tensor)]

    def has_survivors(self) -> bool:
        """Return whether a tensor that the trace created is still referenced, as by a cache."""
        return bool(self.created_tensors)

    def check_host_access(self, tensor: Tensor, slot_name: str, *, is_write: bool) -> None:
        """Raise if a host callback, which runs before the program, would depend on its effects."""
        captured = self.captured_tensors.get(id(tensor))
        if captured is None or slot_name not in _ARRAY_SLOTS:
            is_out_of_order = id(tensor) in self.created_tensors
        else:
            is_written = (
                captured.is_value_written if slot_name == "_value" else captured.is_grad_written
            )
            is_out_of_order = is_write or is_written()
        if is_out_of_order:
            raise self._trace.make_unsupported_error(
                "ag.host uses a tensor here that the compiled function has computed or changed",
                "Call ag.host before that, or do the work on the tensor directly",
            )


class _ThreadState(threading.local):
    suspended_state: TensorState | None = None  # set while a trace runs a host callback

    def __init__(self) -> None:
        self.redirections: list[ExitStack] = []


_thread_state = _ThreadState()


@contextmanager
def suspend_capture(state: TensorState) -> Iterator[None]:
    """Show this thread the real tensors inside the block, and check each access against `state`."""
    outer_state, _thread_state.suspended_state = _thread_state.suspended_state, state
    try:
        with activate_trace(None):
            yield
    finally:
        _thread_state.suspended_state = outer_state


def _make_slot_reader(name: str) -> Callable[[Tensor], object]:
    read_slot = _SLOTS[name].__get__
    read_captured: Callable[[CapturedTensor], object] = (
        CapturedTensor.read_gradient if name == "_grad" else attrgetter(name)
    )

    def read_redirected_slot(tensor: Tensor) -> object:
        trace: Any = tracing_state.trace
        if trace is None:
            if (state := _thread_state.suspended_state) is not None:
                state.check_host_access(tensor, name, is_write=False)
        elif (key := id(tensor)) not in trace.state.created_tensors:
            return read_captured(
                trace.state.captured_tensors.get(key) or trace.state.capture_tensor(tensor)
            )
        return read_slot(tensor)

    return read_redirected_slot


def _make_slot_writer(name: str) -> Callable[[Tensor, object], None]:
    write_slot = _SLOTS[name].__set__

    def write_redirected_slot(tensor: Tensor, value: object) -> None:
        trace: Any = tracing_state.trace
        if trace is None:
            if (state := _thread_state.suspended_state) is not None:
                state.check_host_access(tensor, name, is_write=True)
        elif (key := id(tensor)) not in (created := trace.state.created_tensors):
            if name != "_value" or hasattr(tensor, "_origin"):
                trace.state.capture_tensor(tensor).write_slot(name, value)
                return
            # The tensor is new: every constructor assigns `_value` first. Its entry must go with
            # it, since another thread's tensor may reuse the address.
            created[key] = ref(tensor, partial(created.pop, key))
        write_slot(tensor, value)

    return write_redirected_slot


class _SlotRedirection:
    """A reentrant context manager, inside which this thread's trace captures outside tensors."""

    def __init__(self) -> None:
        properties = {}
        # Each thread-local accessor, and its target in a tracing thread.
        self._accessors: list[tuple[ThreadLocalCallable, Callable[..., object]]] = []
        for name, slot in _SLOTS.items():
            getter, setter = map(make_thread_local_callable, (slot.__get__, slot.__set__))
            properties[name] = property(getter, setter)
            self._accessors += [
                (getter, _make_slot_reader(name)),
                (setter, _make_slot_writer(name)),
            ]
        self._patcher = AttributePatcher(Tensor, properties)

    def __enter__(self) -> None:
        with ExitStack() as stack:
            for accessor, target in self._accessors:
                stack.enter_context(accessor.redirect_to(target))
            stack.enter_context(self._patcher)
            _thread_state.redirections.append(stack.pop_all())

    def __exit__(self, *exception: object) -> None:
        _thread_state.redirections.pop().close()


slot_redirection = _SlotRedirection()
