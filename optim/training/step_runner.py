"""Execution of training steps: eager, compiled, or many compiled steps per native call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core.utils import pytree

from .compile_policy import CompilePolicy
from .run import Run
from .step import Step

StepResults = Iterable[tuple[Any, np.ndarray]]  # for consecutive steps, the result and the targets

MAX_NATIVE_CALL_SECONDS = 0.02  # this bounds the latency of Ctrl-C and of a time limit


class StepRunner:
    """Runs `eager_step` in the way that the `CompilePolicy` chooses."""

    def __init__(self, run: Run, eager_step: Step, compile: bool | str) -> None:
        self.eager_step = eager_step
        self.policy = CompilePolicy(run, compile)

    @cached_property
    def _compiled_step(self) -> Any:
        return ag.compile(self.eager_step)

    def select_step(self, step_count: int) -> Step:
        """Return the step function for the next epoch, which has `step_count` steps."""
        if not self.policy.should_compile_epoch(step_count):
            return self.eager_step
        return self._compiled_step if self.policy.is_forced else self._run_with_eager_fallback

    def run_batched_steps(
        self, step: Step, stacks: Iterable[list[np.ndarray]]
    ) -> Iterator[StepResults]:
        """Run a compiled epoch with many steps per native call. The results are bitwise the same.

        Each array of a stack has the shape (batch count, batch size, ...).
        """
        for stack in stacks:
            index, can_batch, batch_count = 0, True, len(stack[0])
            while index < batch_count:
                start_time, batch = perf_counter(), [array[index] for array in stack]
                result = step(*batch)  # a single call can trace or raise, which `many` cannot
                count = int(MAX_NATIVE_CALL_SECONDS / (perf_counter() - start_time + 1e-9))
                index += 1
                yield [(result, batch[-1])]
                if can_batch and count and index < batch_count:
                    results = self._run_stack([array[index : index + count] for array in stack])
                    yield zip(results, stack[-1][index:], strict=False)
                    index, can_batch = index + len(results), bool(results)

    def _run_stack(self, stack: list[np.ndarray]) -> list[Any]:
        """Return the results of as many leading batches as one native call can run."""
        policy, shape = self.policy, (stack[0].shape[1:], stack[-1].shape[1:])
        if not (policy.is_forced or (policy.is_auto_enabled and shape in policy.admitted_shapes)):
            return []
        results = self._compiled_step.many(*stack)
        if isinstance(results, tuple):
            losses, outputs = results
            if not isinstance(outputs, np.ndarray):  # a pytree of stacks, or None
                outputs = [_select_row(outputs, index) for index in range(len(losses))]
            return list(zip(losses.tolist(), outputs, strict=True))
        return [] if results is None else results.tolist()

    def _run_with_eager_fallback(self, *batch: np.ndarray) -> Any:
        policy, shape = self.policy, (batch[0].shape, batch[-1].shape)
        if policy.is_auto_enabled and (
            shape in policy.admitted_shapes or policy.admit_shape(shape)
        ):
            compiled_step = self._compiled_step
            try:
                result = compiled_step(*batch)
            except ag.CompileError:  # the failed call has changed nothing
                policy.disable_auto()
            else:
                policy.limit_traces(compiled_step.traces)
                return result
        return self.eager_step(*batch)


def _select_row(stacks: object, index: int) -> object:
    return None if stacks is None else pytree.map_leaves(lambda stack: stack[index], stacks)
