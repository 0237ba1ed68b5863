"""The tensor: an array, and the graph node that computed it.

Its operators and NumPy's functions all call an `Op`, and so end in `forward.apply`. Its `backward`
method ends in `backward.backward`. interface.py lists its other methods.
"""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from ..arrays.conversion import as_array, copy_like, make_owned_array
from ..typing import Array, ArrayLike, DType, DTypeLike, Shape
from .graph import (
    MAX_SNAPSHOT_SIZE,
    NOTHING_SAVED,
    VARIABLE,
    Node,
    make_node,
    snapshot_value,
    sort_nodes,
)
from .interface import TensorInterface


class Tensor(TensorInterface):
    """A scalar or an array that can take part in a computation graph.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])

    Args:
        data: Real numbers in any container. They are copied.
        requires_grad: Whether to record ops on this tensor. If so, integers become float64.
        dtype: The dtype, by default that of `data`.
        name: The label in diagrams.
        device: "cpu" or "cuda", by default that of `data`.

    Raises:
        TypeError: If `data` is not real numbers, or is a tracked tensor that would lose its
            gradient, or if a gradient is required of a dtype other than float32 and float64.
    """

    __slots__ = (
        "__weakref__",
        "_aliases",
        "_grad",
        "_is_data_exported",
        "_name",
        "_node",
        "_origin",
        "_value",
    )

    _value: Any  # an array, or a NumPy scalar if it is 0-d
    _node: Node | None  # None unless the tensor is tracked
    _grad: Any
    _name: str | None
    _is_data_exported: bool  # the user may have written to the array: see storage.py
    # What created it: "user", "op", "element", or "array" (an ndarray even if it is 0-d). For a
    # detached tensor, and a slice at a run-time index, it is an object that refers to the source.
    _origin: object
    _aliases: Any  # its root or its views, if it has any: see the `views` package

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        device: str | None = None,
    ) -> None:
        array = data._unwrap_untracked("Tensor(t)") if isinstance(data, Tensor) else as_array(data)
        if dtype is None:
            dtype = np.float64 if requires_grad and array.dtype.kind != "f" else array.dtype.type
        self._value = make_owned_array(array, dtype, device)
        self._node = self._grad = self._aliases = None
        self._name, self._is_data_exported, self._origin = name, False, "user"
        if requires_grad:
            self.requires_grad = True

    if TYPE_CHECKING:
        shape: Shape
        dtype: DType
        ndim: int
        size: int
        itemsize: int
    else:
        shape = property(attrgetter("_value.shape"))
        dtype = property(attrgetter("_value.dtype"))
        ndim = property(attrgetter("_value.ndim"))
        size = property(attrgetter("_value.size"))
        itemsize = property(attrgetter("_value.dtype.itemsize"))

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def grad(self) -> Any:
        """The gradient as a writable array, like `.data`, or None until `backward()` reaches it."""
        if self._node is not None and self._node.owner is None:
            self._attach_node_gradient(self._node)
        return self._grad

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        if self._node is not None and self._node.owner is None:
            self._attach_node_gradient(self._node)
        if value is None:
            self._grad = None
        elif value is not self._grad:
            gradient = check_gradient_shape(".grad", unwrap_tensor(value), self)
            self._grad = copy_like(gradient, self._value)

    def _attach_node_gradient(self, node: Node) -> None:
        """A small result's gradient stays in its node until the tensor first asks for it."""
        node.owner = ref(self)
        self._grad = None if node.grad is None else copy_like(node.grad, self._value)

    @property
    def node(self) -> Node | None:
        """This tensor's node in the graph, or None if it is not tracked."""
        return self._node

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded. It can be set on a leaf."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        node = self._node
        if requires_grad and node is None:
            check_differentiable(self.dtype)
            if self._aliases is not None:
                self._unlink_from_root()  # a leaf owns its elements
            self._origin = "user"
            self._attach_leaf_node()
        elif not requires_grad and node is not None:
            if node.op is not VARIABLE:
                raise RuntimeError("only a leaf can stop requiring a gradient: use t.detach()")
            self._node = None

    @property
    def name(self) -> str | None:
        """This tensor's label in diagrams."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    def _attach_leaf_node(self) -> Node:
        """Start a new graph at the current value. Earlier graphs keep the value that they saw."""
        value = self._value
        if self._is_data_exported and value.size <= MAX_SNAPSHOT_SIZE:
            value = value.copy() if value.ndim else value.copy()[()]
        else:
            value = snapshot_value(value)
        node = self._node = make_node(VARIABLE, (), NOTHING_SAVED, value)
        node.owner, node.name = ref(self), self._name
        return node


def wrap_array(value: Array, node: Node | None = None) -> Tensor:
    """Return a tensor around an array that nobody will write to. Nothing is checked or copied."""
    tensor = object.__new__(Tensor)
    tensor._value = value
    tensor._node = node
    tensor._grad = tensor._name = tensor._aliases = None
    tensor._is_data_exported = False
    tensor._origin = "op"
    return tensor


def unwrap_tensor(data: ArrayLike) -> Any:
    """Return the values of a tensor, or of any array-like, to read but not to keep."""
    return data._value if isinstance(data, Tensor) else as_array(data)


def check_gradient_shape(caller: str, gradient: Array, tensor: Tensor) -> Any:
    """Return `gradient`, or raise unless it has the shape of `tensor`."""
    if gradient.shape != tensor.shape:
        raise ValueError(
            f"{caller}: a gradient of shape {gradient.shape} for a tensor of shape {tensor.shape}"
        )
    return gradient


def check_differentiable(dtype: DType) -> None:
    if dtype.char not in "fd":
        raise TypeError(f"only float32 and float64 can have a gradient, not {dtype}: use .astype()")


def variable(data: ArrayLike, name: str | None = None, *, device: str | None = None) -> Tensor:
    """Return a tensor that requires a gradient.

    Args:
        data: Real numbers in any container. They are copied, and integers become float64.
        name: The label in diagrams.
        device: "cpu" or "cuda", by default that of `data`.
    """
    return Tensor(data, requires_grad=True, name=name, device=device)


def topological_order(tensor: Tensor) -> list[Node]:
    """Return the nodes that `tensor` depends on, each after its parents.

    The backward pass visits them in reverse. An untracked tensor has none.
    """
    return [] if tensor._node is None else sort_nodes(tensor._node)
