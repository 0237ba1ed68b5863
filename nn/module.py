"""`Module`, the base class of layers, losses and models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from inspect import signature
from reprlib import recursive_repr
from textwrap import indent
from typing import Any, Self, TypeAlias, TypeVar, cast
from weakref import ref

import numpy as np

from autograd_core import Tensor
from autograd_core.core.context import context
from autograd_core.core.graph import Scope
from autograd_core.typing import ArrayLike, DTypeLike
from autograd_core.utils.pytorch_hints import UnsupportedAttribute, reject_pytorch_keywords

from ._traits import bind_class_trait
from .hooks import Hook, HookHandle, add_hook, call_with_hooks
from .parameter import Buffer
from .state.loading import LoadResult, load_tensors
from .state.members import (
    MemberOwner,
    find_wrapped_functions,
    list_members,
    reject_hidden_parameters,
)

Member: TypeAlias = "Tensor | Module"
MemberT = TypeVar("MemberT", bound=Member)

_PRINTED_TYPES = (int, float, str, tuple, type(None), np.number)


class Module(MemberOwner):
    """A function with parameters. A subclass sets attributes in `__init__`, and defines `forward`.

    Parameters, buffers and submodules are found among the attributes, also inside lists, tuples,
    dicts, deques, namespaces, dataclasses, bound methods and wrappers such as `ag.compile(layer)`.
    An attribute that is set to `ag.variable(...)` outside a call is a parameter too. Replacing a
    parameter with a computed value raises TypeError.

    Attributes:
        training: Whether the module is in training mode rather than evaluation mode.
        is_pure: Whether a call has no side effect that `ag.compile` cannot replay, apart from
            those of its children. It is not inherited: each subclass declares it for itself. It
            is False while the module has hooks.
        has_batch_statistics: Whether training computes statistics over the batch axis, and
            therefore needs at least two examples per batch.
    """

    training: bool
    is_pure = False
    has_batch_statistics = False

    _is_builtin = True  # not inherited: read it with `_is_builtin_class`
    _input_device: str | None = None  # None leaves the inputs on their own device
    _forward_hooks: tuple[Hook, ...] = ()

    double = UnsupportedAttribute("use .astype(np.float64)")
    cuda, cpu = UnsupportedAttribute('use .to("cuda")'), UnsupportedAttribute('use .to("cpu")')
    requires_grad_ = UnsupportedAttribute("set p.requires_grad for each p in .parameters()")
    register_parameter = UnsupportedAttribute("set an attribute to a Parameter")

    def __init_subclass__(cls, builtin: bool = False, **kwargs: object) -> None:
        """`builtin=True` declares a class of this library: it is pure, and takes numeric input."""
        super().__init_subclass__(**kwargs)
        bind_class_trait(cls, "is_pure", default=builtin)
        if builtin:
            cls._is_builtin = True

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        if kwargs and _has_builtin_constructor(cls):
            reject_pytorch_keywords(cls, kwargs)
        module = super().__new__(cls)  # here, so that a subclass need not call super().__init__()
        module.training = True
        return module

    def __init__(self) -> None:
        # Without this, a layer with no constructor would silently ignore its arguments.
        super().__init__()

    # ---- Calling ----

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, not this method, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} must define a forward() method")

    def __call__(self, *args: object, **kwargs: object) -> Any:
        # `with name_scope(...)`, inlined: its three calls would cost as much as a small layer.
        state, scope = context.__dict__, Scope()
        scope.name = type(self).__name__
        scope.source = ref(self)
        scope.parent = outer_scope = state["scope"]
        state["scope"] = scope
        try:
            if self._input_device is not None:
                args = _transfer_inputs(self, args)
            if self._forward_hooks:
                return call_with_hooks(self, args, kwargs)
            return self.forward(*args, **kwargs)
        except (ValueError, IndexError) as error:
            _add_layer_to_error(error, self)
            raise
        finally:
            state["scope"] = outer_scope

    def register_forward_pre_hook(
        self, hook: Callable[..., object], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, args)` before each `forward`.

        Args:
            hook: It returns None, or new positional arguments: a tuple or a single value.
            prepend: Run it before the existing pre-hooks instead of after them.
            with_kwargs: Call `hook(module, args, kwargs)`, which returns None or `(args, kwargs)`.

        Returns:
            A handle whose `remove()` unregisters the hook.
        """
        return add_hook(
            self, Hook(hook, is_pre_hook=True, with_kwargs=with_kwargs), prepend=prepend
        )

    def register_forward_hook(
        self,
        hook: Callable[..., object],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook(module, args, output)` after each `forward`.

        Args:
            hook: It returns None, or a value that replaces the output.
            prepend: Run it before the existing forward hooks instead of after them.
            with_kwargs: Call `hook(module, args, kwargs, output)`.
            always_call: Also run it if the call raises. `output` is None if `forward` failed.

        Returns:
            A handle whose `remove()` unregisters the hook.
        """
        record = Hook(hook, is_pre_hook=False, with_kwargs=with_kwargs, always_call=always_call)
        return add_hook(self, record, prepend=prepend)

    # ---- Traversal ----

    def _iterate_members(self) -> Iterator[tuple[str, Member]]:
        """Yield the direct parameters, buffers and submodules, with their `state_dict` names."""
        return iter(cast("list[tuple[str, Member]]", list_members(self)))

    def _iterate_descendants(
        self, prefix: str = "", ancestors: tuple[Module, ...] = ()
    ) -> Iterator[tuple[str, Member]]:
        """Yield every parameter, buffer and module below this one, once for each path to it."""
        ancestors = (*ancestors, self)
        parameters, buffers, children = [], [], []  # in PyTorch's order
        for name, member in self._iterate_members():
            if not isinstance(member, Tensor):
                children.append((name, member))
            elif issubclass(type(member), Buffer):  # a failing `isinstance` is slow on a tensor
                buffers.append((prefix + name, member))
            else:
                parameters.append((prefix + name, member))
        yield from parameters
        yield from buffers
        for name, member in children:
            if isinstance(member, Module) and member not in ancestors:  # references may be cyclic
                yield prefix + name, member
                yield from member._iterate_descendants(f"{prefix}{name}.", ancestors)

    def _find_descendants(self, cls: type[MemberT]) -> list[tuple[str, MemberT]]:
        """Return each descendant of type `cls` once, with the first path to it."""
        members_by_id: dict[int, tuple[str, MemberT]] = {}
        for path, member in self._iterate_descendants():
            if isinstance(member, cls):
                members_by_id.setdefault(id(member), (path, member))
        return list(members_by_id.values())

    def _list_checked_descendants(self) -> list[tuple[str, Member]]:
        """Return what `_iterate_descendants` yields, or raise if that omits a parameter."""
        descendants = list(self._iterate_descendants())
        modules: list[tuple[str, MemberOwner]] = [("", self)]
        modules += [(path, x) for path, x in descendants if not isinstance(x, Tensor)]
        reject_hidden_parameters(modules, {id(self), *[id(x) for _, x in descendants]})
        return descendants

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Return each parameter once, with its path, such as `"0.weight"`.

        Raises:
            TypeError: If a trainable parameter has no path, because only a set, a closure or an
                object of another class holds it. `parameters` and `state_dict` raise it too.
        """
        parameters_by_id: dict[int, tuple[str, Tensor]] = {}
        for path, member in self._list_checked_descendants():
            if isinstance(member, Tensor) and not issubclass(type(member), Buffer):
                parameters_by_id.setdefault(id(member), (path, member))
        return list(parameters_by_id.values())

    def parameters(self) -> list[Tensor]:
        """Return each parameter once, even if several layers share it."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, Buffer]]:
        """Return each buffer once, with its path, such as `"1.running_mean"`."""
        return self._find_descendants(Buffer)

    def buffers(self) -> list[Buffer]:
        """Return each buffer once."""
        return [buffer for _, buffer in self.named_buffers()]

    def register_buffer(self, name: str, values: ArrayLike | None) -> None:
        """Set the attribute `name` to `Buffer(values)`, or to None if `values` is None."""
        setattr(self, name, None if values is None else Buffer(values, name=name))

    def named_children(self) -> list[tuple[str, Module]]:
        """Return the direct submodules, with their names."""
        return [(name, x) for name, x in self._iterate_members() if isinstance(x, Module)]

    def children(self) -> list[Module]:
        """Return the direct submodules."""
        return [module for _, module in self.named_children()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """Return this module and each descendant once, with its path. This module's is `""`."""
        return [("", self), *self._find_descendants(Module)]

    def modules(self) -> list[Module]:
        """Return this module and each descendant once."""
        return [module for _, module in self.named_modules()]

    # ---- In-place updates ----

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children first, and return this module."""
        for module in reversed(self.modules()):
            function(module)
        return self

    def zero_grad(self) -> None:
        """Set the gradient of every parameter to None."""
        visited_ids, pending = {id(self)}, list[MemberOwner]([self])
        while pending:  # this runs on every step, so it builds no paths
            for _, member in list_members(pending.pop()):
                if isinstance(member, Tensor):
                    member.grad = None
                elif id(member) not in visited_ids:
                    visited_ids.add(id(member))
                    pending.append(member)

    def train(self, mode: bool = True) -> Self:
        """Set `training` to `mode` on this module and its descendants, and return this module."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch to evaluation mode: the same as `train(False)`."""
        return self.train(False)

    def astype(self, dtype: DTypeLike) -> Self:
        """Cast floating-point parameters and buffers to `dtype` in place, and return the module."""
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype.kind == "f":
                tensor.convert(dtype)
        return self

    def to(self, device: str) -> Self:
        """Move every parameter and buffer in place. The state of an optimizer follows them.

        On any device but the CPU, the module also transfers the NumPy arrays it is called with.

        Args:
            device: "cpu" or "cuda".

        Returns:
            This module.
        """
        Tensor(0, device=device or "")  # raises for an unavailable device, before anything moves
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.device != device:
                tensor.convert(device=device)
        for module in self.modules():
            if device == "cpu":
                vars(module).pop("_input_device", None)
            else:
                module._input_device = device
        return self

    # ---- State ----

    def _get_state_tensors(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for path, member in self._list_checked_descendants():
            if isinstance(member, Tensor) and tensors.setdefault(path, member) is not member:
                raise ValueError(
                    f"two tensors of {type(self).__name__} have the path {path!r}: rename one"
                )
        return tensors

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of every parameter and buffer, by path. Training does not change it."""
        return {path: tensor.numpy() for path, tensor in self._get_state_tensors().items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike], strict: bool = True) -> LoadResult:
        """Copy values into the parameters and buffers. On an error, nothing is changed.

        Args:
            state: Arrays by path, as `state_dict` returns them. A tied tensor needs only one path.
            strict: Require identical keys. If False, only the matching keys are loaded, and a key
                that looks like a misspelling of a missing one causes a warning.

        Returns:
            The `missing_keys` and the `unexpected_keys`.

        Raises:
            ValueError: If the keys do not match, a value has the wrong shape or type, or a tied
                tensor has two different values.
            GradientLossError: If a value is being differentiated. Use `nn.functional_call`.
        """
        return load_tensors(type(self).__name__, self._get_state_tensors(), state, strict=strict)

    # ---- Printing ----

    def _format_arguments(self) -> str:
        """Format the non-default arguments of `__init__` that are stored under their own names."""
        arguments = []
        for name, parameter in signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, parameter.default)
            if name == "bias" and name in vars(self):  # the flag is stored as a Parameter or None
                value = value is not None and value is not False
            if isinstance(value, _PRINTED_TYPES) and repr(value) != repr(parameter.default):
                is_required = parameter.default is parameter.empty
                arguments.append(repr(value) if is_required else f"{name}={value!r}")
        return ", ".join(arguments)

    @recursive_repr()
    def __repr__(self) -> str:
        omitted_ids = find_wrapped_functions(self)  # checkpoints compare this text
        children = [
            f"({name}): {child!r}\n"
            for name, child in self.named_children()
            if id(child) not in omitted_ids
        ]
        body = "\n" + indent("".join(children), "  ") if children else self._format_arguments()
        return f"{type(self).__name__}({body})"

    # ---- Diagrams: with `named_parameters` and `named_modules`, the `ScopeSource` protocol ----

    def _describe_module_(self) -> str:
        return describe_layer(self)

    def _is_library_module_(self) -> bool:
        return _is_builtin_class(type(self))


def describe_layer(module: Module) -> str:
    """Return a one-line label: the repr of a leaf module, or the class name of a container."""
    return type(module).__name__ if module.children() else repr(module)


def _is_builtin_class(cls: type) -> bool:
    return "_is_builtin" in vars(cls)


def _has_builtin_constructor(cls: type) -> bool:
    return _is_builtin_class(next(base for base in cls.__mro__ if "__init__" in vars(base)))


def _transfer_inputs(module: Module, args: tuple[Any, ...]) -> tuple[object, ...]:
    """Move numeric host data in `args` to the module's device.

    A layer without parameters, such as `Flatten`, could not infer the device. Lists and DataFrames
    are converted for built-in leaf modules only, because a user's module may expect that type.
    """

    def is_numeric_input(index: int, value: object) -> bool:
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "fiub"
        is_convertible = index == 0 and (isinstance(value, list) or hasattr(value, "to_numpy"))
        return is_convertible and _is_builtin_class(type(module)) and not module.children()

    return tuple(
        Tensor(value, device=module._input_device) if is_numeric_input(index, value) else value
        for index, value in enumerate(args)
    )


def _add_layer_to_error(error: Exception, module: Module) -> None:
    """Append the failing layer to the message. Each enclosing module extends the layer's path."""
    if type(error) not in (ValueError, IndexError) or [*map(type, error.args)] != [str]:
        return
    initial_context = str(error), describe_layer(module), (), None
    message, layer, path, child_id = vars(error).get("_layer_context", initial_context)
    child_names = [name for name, child in module.named_children() if id(child) == child_id]
    path = (*child_names[:1], *path)
    vars(error)["_layer_context"] = message, layer, path, id(module)
    location = f"{layer}, layer {'.'.join(path)}" if path else layer
    error.args = (f"{message}\nIn {location}",)
