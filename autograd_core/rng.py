"""The one random generator behind initialization, dropout and shuffling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays.methods import ArrayMethods
from .arrays.tracing import Trace, host, tracing_state
from .utils.threads import register_fork_hooks


class Random:
    """Has the methods of `numpy.random.Generator`, as in `random.normal(size=3)`.

    Unlike any other generator, it can be used in a compiled function, which then draws again on
    every call, and gets the numbers that the eager function would.
    """

    def __init__(self) -> None:
        self._generator: np.random.Generator | None = None  # numpy.random is slow to import
        self._is_seeded = False

    @property
    def generator(self) -> np.random.Generator:
        if self._generator is None:
            self._generator = np.random.default_rng()
        return self._generator

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle a list, an array or a tensor in place along `axis`."""
        if (trace := tracing_state.trace) is not None:
            _check_traceable_draw(trace, "shuffle", (), {})
        if isinstance(x, ArrayMethods):  # NumPy would swap its rows through views
            x[...] = x.take(self.generator.permutation(x.shape[axis]), axis)
        else:
            self.generator.shuffle(x, axis)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not callable(getattr(np.random.Generator, name, None)):
            raise AttributeError(
                f"random has the methods of numpy.random.Generator, and no {name!r}"
            )

        def draw_sample(*args: object, **kwargs: object) -> Any:
            if (trace := tracing_state.trace) is not None:
                _check_traceable_draw(trace, name, args, kwargs)
            return host(lambda: getattr(self.generator, name)(*args, **kwargs))

        return draw_sample


def _check_traceable_draw(
    trace: Trace, method_name: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> None:
    if method_name == "shuffle" or "out" in kwargs:
        raise trace.make_unsupported_error(
            "random draws in place here", "Use random.permutation, or no out="
        )
    if trace.depends_on_trace((args, kwargs)):
        raise trace.make_unsupported_error(
            "a draw depends on a traced value here", "Write mean + std * random.normal(size=...)"
        )


random = Random()


def _reseed_after_fork() -> None:
    """Without a seed, forked children must not all repeat their parent's draws."""
    if random._generator is not None and not random._is_seeded:
        random._generator.bit_generator.state = np.random.default_rng().bit_generator.state


register_fork_hooks(after_in_child=_reseed_after_fork)


def seed(n: int) -> None:
    """Make every later draw from `random` reproducible.

    Args:
        n: The seed, a non-negative integer.
    """

    def reset_generator() -> None:
        random._generator, random._is_seeded = np.random.default_rng(n), True

    host(reset_generator)
