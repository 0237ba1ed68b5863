"""Hessian-free optimization: Newton's method, using only products with the curvature matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core import Tensor, enable_grad, gradients, host, is_traced, no_grad, random, variable
from autograd_core.utils.validation import check_integer

from . import file_format
from .hyperparameters import check_non_negative
from .optimizer import Optimizer
from .parameter_buckets import compute_spans, split_vector
from .parameter_lists import Parameters
from .schedules import LearningRate

WARM_START_FACTOR = 0.95  # conjugate gradients start from this multiple of the last direction
MAX_BACKTRACK_COUNT = 10  # halvings of the step length before the line search takes no step
ARMIJO_CONSTANT = 0.01  # the required fraction of the decrease that the slope predicts
MIN_DAMPING, MAX_DAMPING = 1e-12, 1e12  # no factor could move the damping from 0 or infinity


class HessianFree(Optimizer):
    """Each step solves (G + λ I) d = -g by conjugate gradients, and does a line search along d.

    G = Jᵀ H J is the Gauss-Newton matrix: J is the Jacobian of the model's outputs, and H the
    Hessian of the loss in those outputs. The loss must be convex in them. The damping λ is
    multiplied by 3/2 when a step achieves under 1/4 of the decrease that the quadratic model
    predicts, and by 2/3 when it achieves over 3/4. Use large batches.

    `step` takes the model and the loss separately and calls them, so there is no `backward()`:

    >>> w = variable([0.0, 0.0])
    >>> x, y = np.array([[1.0, 0.0], [1.0, 100.0]]), np.array([1.0, 3.0])
    >>> optimizer = HessianFree([w], damping=1e-9)
    >>> _ = optimizer.step(lambda: x @ w, lambda outputs: ((outputs - y) ** 2).sum())
    >>> w.data.round(3)
    array([1.  , 0.02])

    Args:
        params: The tensors to optimize.
        lr: The first step length that the line search tries, or a schedule.
        damping: The initial λ.
        max_iterations: The limit on conjugate-gradient iterations per step.
        tolerance: Conjugate gradients stop when the residual norm is at most `tolerance` · ‖g‖.

    Raises:
        ValueError: If `params` has several groups, or a hyperparameter is out of range.
    """

    is_pure = False  # compiled, its loops are unrolled and cannot stop early

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1.0,
        damping: float = 1.0,
        max_iterations: int = 50,
        tolerance: float = 1e-6,
    ) -> None:
        self.max_iterations, self.tolerance = max_iterations, tolerance
        super().__init__(params, lr)
        if len(self._groups) > 1:
            raise ValueError("HessianFree solves for all parameters at once, so it has no groups")
        self._damping = Tensor(check_non_negative("damping", damping))
        self._direction = Tensor(np.zeros(sum(p.size for p in self.parameters)))

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "tolerance")
        check_integer("max_iterations", self.max_iterations, minimum=1)
        if self.weight_decay:
            raise ValueError("HessianFree has no weight decay: pass a penalty, such as nn.L2")

    @property
    def damping(self) -> float:
        """The current λ. It can be assigned."""
        return self._damping.item()

    @damping.setter
    def damping(self, value: float) -> None:
        self._damping.assign(check_non_negative("damping", value))

    def _get_extra_state(self) -> dict[str, Tensor]:
        return {
            file_format.DAMPING_NAME: self._damping,
            file_format.DIRECTION_NAME: self._direction,
        }

    def step(  # type: ignore[override]
        self,
        forward: Callable[[], Tensor] | None = None,
        loss: Callable[[Tensor], Tensor] | None = None,
        penalty: Callable[[], Tensor] | None = None,
    ) -> Tensor:
        """Take one step on `loss(forward()) + penalty()`.

        Args:
            forward: Computes the model's outputs. It is called several times.
            loss: Maps those outputs to a scalar.
            penalty: Computes an optional scalar term from the parameters.

        Returns:
            The loss before the step, without the penalty.

        Raises:
            TypeError: If `forward` or `loss` is missing, or `forward` does not return a tensor.
        """
        if forward is None or loss is None:
            raise TypeError(
                "HessianFree calls the model and the loss itself: "
                "optimizer.step(lambda: model(x), lambda outputs: loss(outputs, y))"
            )
        with self._roll_back_on_error():  # the line search assigns trial weights
            return self._take_step(_freeze_rng_state(forward), loss, penalty)

    def _take_step(
        self,
        forward: Callable[[], Tensor],
        loss: Callable[[Tensor], Tensor],
        penalty: Callable[[], Tensor] | None,
    ) -> Tensor:
        (group,) = self._groups
        with enable_grad():
            quadratic = _QuadraticModel(self.parameters, forward(), loss, penalty)
            damping = self.damping
            direction, predicted_change = solve_conjugate_gradients(
                lambda v: quadratic.multiply_by_curvature(v) + damping * v,
                quadratic.gradient,
                WARM_START_FACTOR * self._direction.numpy() * quadratic.trainable_mask,
                self.max_iterations,
                self.tolerance,
            )
        group.advance_schedule()

        def compute_objective() -> float:
            return loss(forward()).item() + (0.0 if penalty is None else penalty().item())

        with no_grad():
            full_step_value = _search_line(
                compute_objective, quadratic, direction, group.lr_tensor.item()
            )
        self._adapt_damping(full_step_value - quadratic.value, predicted_change)
        self._direction.assign(np.where(np.isfinite(direction), direction, 0))
        for bucket in group.buckets:
            bucket.step_count.data += 1
        return quadratic.loss

    def _adapt_damping(self, actual_change: float, predicted_change: float) -> None:
        """Apply the Levenberg-Marquardt heuristic. Both changes are negative for a good step."""
        factor = np.where(actual_change < 0.75 * predicted_change, 2 / 3, 1.0)
        factor = np.where(actual_change <= 0.25 * predicted_change, factor, 3 / 2)  # also for NaN
        min_damping = MIN_DAMPING * (self.damping > 0)  # an explicit 0 stays 0
        damping = np.maximum(self.damping * factor, min_damping)
        self._damping.assign(np.minimum(damping, MAX_DAMPING))


class _QuadraticModel:
    """The objective's value, gradient and curvature at the current weights, on flat vectors."""

    def __init__(
        self,
        parameters: list[Tensor],
        outputs: Tensor,
        loss: Callable[[Tensor], Tensor],
        penalty: Callable[[], Tensor] | None,
    ) -> None:
        if not isinstance(outputs, Tensor):
            raise TypeError(
                f"HessianFree needs one tensor of outputs, not a {type(outputs).__name__}"
            )
        self.parameters, self.outputs = parameters, outputs
        self.spans = compute_spans(parameters)
        self.trainable = [p for p in parameters if p.requires_grad]
        self.trainable_mask = np.concatenate([np.full(p.size, p.requires_grad) for p in parameters])
        # The loss is computed from a leaf, so that its graph is separate from the model's.
        self.outputs_leaf = variable(outputs.detach())
        loss_value = loss(self.outputs_leaf)
        penalty_value = Tensor(0.0) if penalty is None else penalty()
        self.loss, self.value = loss_value.detach(), loss_value.item() + penalty_value.item()
        (self.outputs_gradient,) = gradients(loss_value, [self.outputs_leaf], create_graph=True)
        # Jᵀu is linear in u, so its VJP with respect to u, applied to v, is J v.
        self.u = variable(np.ones_like(outputs))
        self.jt_u = gradients((outputs * self.u).sum(), self.trainable, create_graph=True)
        self.penalty_gradients = _compute_vjp(
            [penalty_value], [1.0], self.trainable, create_graph=True
        )
        parameter_gradients = _compute_vjp(
            [outputs, penalty_value, loss_value],
            [self.outputs_gradient.detach(), 1.0, 1.0],
            self.trainable,
        )
        for parameter, gradient in zip(self.trainable, parameter_gradients, strict=True):
            parameter.grad = gradient
        self.gradient = self._flatten_trainable(parameter_gradients)

    def multiply_by_curvature(self, vector: np.ndarray) -> np.ndarray:
        """Return Jᵀ H J v, plus the penalty's own Hessian times v."""
        pairs = zip(self.parameters, split_vector(vector, self.spans), strict=True)
        v = [values.astype(p.dtype) for p, values in pairs if p.requires_grad]
        j_v = _compute_vjp(self.jt_u, v, [self.u])
        h_j_v = _compute_vjp([self.outputs_gradient], j_v, [self.outputs_leaf])
        outputs = [self.outputs, *self.penalty_gradients]
        return self._flatten_trainable(_compute_vjp(outputs, [*h_j_v, *v], self.trainable))

    def _flatten_trainable(self, tensors: list[Tensor]) -> np.ndarray:
        """Concatenate one tensor per trainable parameter, with zeros for the frozen ones."""
        iterator = iter(tensors)
        arrays = [
            next(iterator).numpy() if p.requires_grad else np.zeros(p.size) for p in self.parameters
        ]
        return _concatenate_as_float64(arrays)


def _search_line(
    compute_objective: Callable[[], float],
    quadratic: _QuadraticModel,
    direction: np.ndarray,
    initial_length: float,
) -> float:
    """Move the parameters along `direction` by backtracking. Return the objective at length 1."""
    start = _concatenate_as_float64([p.numpy() for p in quadratic.parameters])
    slope = quadratic.gradient @ direction

    def move_parameters(length: float | np.ndarray) -> None:
        vector = np.where(length == 0, start, start + length * direction)
        arrays = split_vector(vector, quadratic.spans)
        for parameter, values in zip(quadratic.parameters, arrays, strict=True):
            parameter.assign(values)

    accepted_length: float | np.ndarray = np.float64(0)
    try:
        move_parameters(np.float64(1))
        full_step_value = compute_objective()
        for backtrack_count in range(MAX_BACKTRACK_COUNT + 1):
            length = initial_length / 2**backtrack_count
            move_parameters(length)
            threshold = quadratic.value + ARMIJO_CONSTANT * length * slope
            is_accepted = (accepted_length == 0) & (compute_objective() <= threshold)
            accepted_length = np.where(is_accepted, length, accepted_length)
            if _is_known_true(accepted_length > 0):
                break
    finally:
        move_parameters(accepted_length)
    return full_step_value


def solve_conjugate_gradients(
    multiply: Callable[[np.ndarray], np.ndarray],
    g: np.ndarray,
    initial_guess: np.ndarray,
    max_iterations: int,
    tolerance: float,
) -> tuple[np.ndarray, Any]:
    """Minimize q(d) = g·d + ½ d·A d, where `multiply(v)` is A v. Return d and q(d).

    It selects with `np.where` instead of `if`, so that it can be compiled.
    """
    residual = -g - multiply(initial_guess)
    is_better_than_zero = initial_guess @ (g - residual) < 0
    d = np.where(is_better_than_zero, initial_guess, 0)
    residual = np.where(is_better_than_zero, residual, -g)
    search_direction, squared_norm = residual, residual @ residual
    threshold = tolerance**2 * (g @ g)
    for _ in range(max_iterations):
        if _is_known_true(squared_norm <= threshold):
            break
        product = multiply(search_direction)
        curvature = search_direction @ product
        is_active = (squared_norm > threshold) & (curvature > 0)
        alpha = np.where(is_active, squared_norm / np.where(is_active, curvature, 1), 0)
        d, residual = d + alpha * search_direction, residual - alpha * product
        previous_squared_norm = squared_norm
        squared_norm = np.where(is_active, residual @ residual, 0)
        beta = squared_norm / np.where(is_active, previous_squared_norm, 1)
        search_direction = residual + beta * search_direction
    return d, d @ (g - residual) / 2


def _compute_vjp(
    outputs: Sequence[Tensor],
    cotangents: Sequence[Tensor | np.ndarray | float],
    inputs: list[Tensor],
    create_graph: bool = False,
) -> list[Tensor]:
    """Return the gradient of Σ output · cotangent with respect to each input."""
    terms = [(y * v).sum() for y, v in zip(outputs, cotangents, strict=True) if y.requires_grad]
    if not terms:
        return [Tensor(np.zeros(x.shape, x.dtype), device=x.device) for x in inputs]
    return gradients(sum(terms[1:], terms[0]), inputs, create_graph)


def _concatenate_as_float64(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.astype(np.float64) for array in arrays], axis=None)


def _is_known_true(condition: object) -> bool:
    """Return False while tracing: a compiled loop runs on, and later iterations change nothing."""
    return not is_traced(condition) and bool(condition)


def _freeze_rng_state(forward: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Give every call the same dropout masks, so that the line search sees one objective."""
    saved: dict[str, object] = {}
    host(lambda: saved.update(state=random.generator.bit_generator.state))

    def call_forward() -> Tensor:
        host(lambda: setattr(random.generator.bit_generator, "state", saved["state"]))
        return forward()

    return call_forward
