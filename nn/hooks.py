"""Forward hooks: functions that run before or after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from threading import Lock
from typing import Any, Protocol, Self

_registration_lock = Lock()


class Hook:
    """One registered function, and the flags that say how to call it."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        is_pre_hook: bool,
        with_kwargs: bool,
        always_call: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"hook must be callable, not {function!r}")
        self.function = function
        self.is_pre_hook = is_pre_hook
        self.with_kwargs = with_kwargs
        self.always_call = always_call
        self.key = object()  # a handle holds this, not `function`, so that it can be pickled


class HookSequence(tuple[Hook, ...]):
    """A module's hooks in call order. It is immutable, so a hook may add or remove hooks."""

    def __deepcopy__(self, memo: dict[int, object]) -> HookSequence:
        return HookSequence(deepcopy(hook, memo) for hook in self)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tuple, ()  # pickle as empty: most hooks are closures, which pickle rejects


class HookedModule(Protocol):
    """The part of `Module` that hooks use."""

    _forward_hooks: tuple[Hook, ...]

    def forward(self, *args: Any, **kwargs: Any) -> Any: ...


class HookHandle:
    """Removes a registered hook on `remove()`, or at the end of a `with` block."""

    def __init__(self, module: HookedModule, key: object) -> None:
        self._module, self._key = module, key

    def remove(self) -> None:
        """Unregister the hook. Further calls have no effect."""
        with _registration_lock:
            hooks = [hook for hook in self._module._forward_hooks if hook.key is not self._key]
            if hooks:
                self._module._forward_hooks = HookSequence(hooks)
            else:
                vars(self._module).pop("_forward_hooks", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.remove()


def add_hook(module: HookedModule, hook: Hook, *, prepend: bool) -> HookHandle:
    """Register `hook` after the other hooks of `module`, or before them if `prepend`."""
    with _registration_lock:
        others = module._forward_hooks
        module._forward_hooks = HookSequence((hook, *others) if prepend else (*others, hook))
    return HookHandle(module, hook.key)


def call_with_hooks(
    module: HookedModule, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """Run the pre-hooks, `forward` and the forward hooks of `module`, and return the output."""
    output = None
    pending_hooks = (hook for hook in module._forward_hooks if not hook.is_pre_hook)
    try:
        for hook in module._forward_hooks:
            if hook.is_pre_hook:
                args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        output = module.forward(*args, **kwargs)
        # Read again, because a pre-hook may have added or removed a forward hook.
        pending_hooks = (hook for hook in module._forward_hooks if not hook.is_pre_hook)
        for hook in pending_hooks:
            output = _run_forward_hook(hook, module, args, kwargs, output)
    except Exception as error:
        for hook in pending_hooks:
            if hook.always_call:
                try:
                    _run_forward_hook(hook, module, args, kwargs, output)
                except Exception as hook_error:  # it must not replace the original error
                    error.add_note(f"A hook with always_call=True also raised {hook_error!r}")
        raise
    return output


def _run_pre_hook(
    hook: Hook, module: HookedModule, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[tuple[object, ...], dict[str, object]]:
    result = (
        hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    )
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(
            f"a forward pre-hook with with_kwargs=True must return None or (args, kwargs), "
            f"not {result!r}"
        )
    return result


def _run_forward_hook(
    hook: Hook,
    module: HookedModule,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    output: object,
) -> object:
    inputs = (args, kwargs) if hook.with_kwargs else (args,)
    result = hook.function(module, *inputs, output)
    return output if result is None else result
