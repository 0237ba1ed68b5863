"""The policy of `fit(compile=...)`: which steps run as native code.

Eager and compiled steps round differently. So that a resumed run equals an uninterrupted one,
"auto" depends only on counts and shapes, never on the clock or on `epochs`, and its decisions are
saved in the checkpoint.
"""

from __future__ import annotations

from copy import copy
from inspect import unwrap
from itertools import starmap
from typing import NamedTuple

import numpy as np

from autograd_core.typing import Shape
from autograd_core.utils.capabilities import has_compiler
from nn import Sequential
from nn.data import Standardizer

from .library_callables import find_library_fingerprint, is_user_op
from .run import Run

MIN_COMPILED_STEP_COUNT = 1000  # small steps; about where the time saved repays compilation
SMALL_STEP_WORK = 5_000_000  # weights times examples; a step of twice this work counts twice
MAX_SHAPE_COUNT = 3  # batches of any further shape run eagerly, instead of each being compiled
MAX_TRACE_COUNT = 7  # each shape is traced again whenever a callback changes a hyperparameter

BatchShape = tuple[Shape, Shape]  # of the first input, and of the targets


class CompileState(NamedTuple):
    """What a checkpoint saves, as a list: the order of the fields is part of the file format."""

    is_compiled: bool
    is_auto_enabled: bool
    shape_keys: list[str]
    change_count: int


class CompilePolicy:
    """Decides, for each epoch and each batch shape, whether the step is compiled.

    Attributes:
        is_forced: Whether `compile=True`.
        is_auto_enabled: Whether `compile="auto"` applies, and has not yet been given up.
        admitted_shapes: The batch shapes that "auto" has compiled in this process.
        change_count: How many times callbacks have changed the result of `snapshot_constants`.
    """

    def __init__(self, run: Run, compile: bool | str) -> None:
        if compile not in (True, False, "auto"):
            raise ValueError(f"compile must be True, False or 'auto', not {compile!r}")
        self.run = run
        self.is_forced = compile is True
        self.is_auto_enabled = compile == "auto" and _is_pure_run(run)
        self.admitted_shapes: set[BatchShape] = set()
        self.change_count = 0
        self._shape_keys: list[str] = []  # also the shapes admitted before a checkpoint
        self._weight_count = sum(parameter.size for parameter in run.model.parameters())
        self._constant_attributes = _list_constant_attributes(run) if self.is_auto_enabled else []

    def should_compile_epoch(self, step_count: int) -> bool:
        """Decide for the next epoch, which has `step_count` steps, and record it in the history."""
        run = self.run
        if run.is_on_gpu:  # the compiler generates code for the CPU only
            run.history.compiled = False
            return False
        step_cost = max(1, self._weight_count * (run.batch_size or 1) / SMALL_STEP_WORK)
        is_long = step_cost * (run.steps + step_count) >= MIN_COMPILED_STEP_COUNT
        if self.is_auto_enabled and is_long:  # the first test loads LLVM
            self.is_auto_enabled = has_compiler()
        should_compile = self.is_forced or (self.is_auto_enabled and is_long)
        run.history.compiled |= should_compile
        return should_compile

    def admit_shape(self, shape: BatchShape) -> bool:
        """Return whether to compile batches of `shape`. Only the first few shapes are admitted."""
        key = str(shape)
        if key not in self._shape_keys and len(self._shape_keys) < MAX_SHAPE_COUNT:
            self._shape_keys.append(key)
        if key in self._shape_keys:
            self.admitted_shapes.add(shape)
        return shape in self.admitted_shapes

    def limit_traces(self, trace_count: int) -> None:
        """Give up "auto" once there have been too many traces."""
        # A resumed run does not know the earlier process's `trace_count`, so that is a last resort.
        expected_count = (self.change_count + 1) * len(self._shape_keys)
        self.is_auto_enabled = max(expected_count, trace_count) < MAX_TRACE_COUNT

    def disable_auto(self) -> None:
        self.is_auto_enabled = self.run.history.compiled = False

    def snapshot_constants(self) -> list[object]:
        """Return the hyperparameters that "auto" has compiled into native code, if any."""
        if not (self.is_auto_enabled and self._shape_keys):
            return []
        return list(map(copy, starmap(getattr, self._constant_attributes)))

    def get_state(self) -> CompileState:
        is_compiled = self.run.history.compiled
        shape_keys = list(self._shape_keys)
        return CompileState(is_compiled, self.is_auto_enabled, shape_keys, self.change_count)

    def load_state(self, state: CompileState) -> None:
        self.run.history.compiled = state.is_compiled
        self.is_auto_enabled &= state.is_auto_enabled
        self._shape_keys, self.change_count = state.shape_keys, state.change_count


def _list_constant_attributes(run: Run) -> list[tuple[object, str]]:
    groups = run.optimizer.param_groups
    attributes = [(group.algorithm, name) for group in groups for name in group.hyperparameters]
    return [*attributes, *run.changeable().values()]


def _is_pure_run(run: Run) -> bool:
    """A user's code may print or count on each call, and compiled it would do so only once."""
    modules = run.model.modules()
    layers = [layer for module in modules if isinstance(module, Sequential) for layer in module]
    components = [*modules, *layers, run.loss, run.rule, run.penalty]
    # A wrapper such as `ag.recompute(layer)` counts as what it wraps.
    unwrapped = [unwrap(c, stop=_is_pure) if callable(c) else c for c in components]
    return all(component is None or _is_pure(component) for component in unwrapped)


def _is_pure(obj: object) -> bool:
    return (
        getattr(obj, "is_pure", False)
        or type(obj) in (np.ufunc, Standardizer)
        or find_library_fingerprint(obj) is not None  # the engine's functions declare nothing
        or is_user_op(obj)  # a compiled step calls its Python code on every run
    )
