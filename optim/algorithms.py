"""The optimizers. Each is its textbook formula in NumPy, used by eager and compiled steps alike.

In the formulas, w is a weight, g its gradient and t the step, from 1. All state starts at 0.
Weight decay λ adds λ w to g first, except in AdamW. `Optimizer` documents the errors.
"""

from __future__ import annotations

import numpy as np

from .hyperparameters import check_non_negative, check_unit_interval
from .optimizer import Optimizer
from .parameter_lists import Parameters
from .schedules import LearningRate


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum.

        v ← μ v + g
        w ← w - lr · v            or, with Nesterov momentum,  w ← w - lr · (g + μ v)

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        momentum: The coefficient μ.
        dampening: From the second step on, v accumulates (1 - dampening) g.
        weight_decay: The coefficient λ.
        nesterov: Whether to use Nesterov momentum. It needs `momentum`, and no `dampening`.
    """

    slots = 1
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum, self.dampening, self.nesterov = momentum, dampening, nesterov
        super().__init__(params, lr, weight_decay)

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "weight_decay", "momentum", "dampening")
        if self.nesterov and (not self.momentum or self.dampening):
            raise ValueError(
                "nesterov=True needs momentum > 0 and dampening = 0, "
                f"not momentum={self.momentum} and dampening={self.dampening}"
            )

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        if not self.momentum:
            return lr * g
        (velocity,) = state
        velocity *= self.momentum
        velocity += (1 - self.dampening * (step > 1)) * g if self.dampening else g
        return lr * (g + self.momentum * velocity if self.nesterov else velocity)


class Adagrad(Optimizer):
    """Divides each weight's step by the root of the sum of its squared gradients.

        s ← s + g²
        w ← w - lr / (1 + (t - 1) · lr_decay) · g / (√(s + initial_accumulator_value) + ε)

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        lr_decay: The decay of the learning rate per step.
        weight_decay: The coefficient λ.
        initial_accumulator_value: A constant that is added to s.
        eps: The ε that prevents division by zero.
    """

    slots = 1
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        self.lr_decay, self.eps = lr_decay, eps
        self.initial_accumulator_value = initial_accumulator_value
        super().__init__(params, lr, weight_decay)

    def check_settings(self) -> None:
        self._check_floats(
            check_non_negative, "weight_decay", "lr_decay", "initial_accumulator_value", "eps"
        )

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        (square_sum,) = state
        square_sum += g * g
        denominator = np.sqrt(square_sum + self.initial_accumulator_value) + self.eps
        return lr / (1 + (step - 1) * self.lr_decay) * g / denominator


class RMSprop(Optimizer):
    """Adagrad with a moving average instead of a sum, so that its steps do not decay to zero.

        s ← α s + (1 - α) g²
        w ← w - lr · g / (√s + ε)

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        alpha: The decay α of the moving average.
        eps: The ε that prevents division by zero.
        weight_decay: The coefficient λ.
        momentum: The momentum of the normalized gradient g / (√s + ε).
        centered: Whether to subtract the square of the average gradient from s.
    """

    slots = 3
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        self.alpha, self.eps, self.momentum, self.centered = alpha, eps, momentum, centered
        super().__init__(params, lr, weight_decay)

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "weight_decay", "eps", "momentum")
        self._check_floats(check_unit_interval, "alpha")

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        mean_square, mean, velocity = state
        _update_average(mean_square, g * g, self.alpha)
        if self.centered:
            _update_average(mean, g, self.alpha)
            mean_square = np.maximum(mean_square - mean * mean, 0)  # rounding can take it below 0
        normalized = g / (np.sqrt(mean_square) + self.eps)
        if not self.momentum:
            return lr * normalized
        velocity *= self.momentum
        velocity += normalized
        return lr * velocity


class Adadelta(Optimizer):
    """RMSprop scaled by the root mean square of its own updates, which have the weights' units.

        s ← ρ s + (1 - ρ) g²
        Δ = g · √(u + ε) / √(s + ε)
        u ← ρ u + (1 - ρ) Δ²
        w ← w - lr · Δ

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        rho: The decay ρ of both moving averages.
        eps: The ε that prevents division by zero.
        weight_decay: The coefficient λ.
    """

    slots = 2
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        self.rho, self.eps = rho, eps
        super().__init__(params, lr, weight_decay)

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "weight_decay", "eps")
        self._check_floats(check_unit_interval, "rho")

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        mean_square, mean_square_delta = state
        _update_average(mean_square, g * g, self.rho)
        delta = g * np.sqrt(mean_square_delta + self.eps) / np.sqrt(mean_square + self.eps)
        _update_average(mean_square_delta, delta * delta, self.rho)
        return lr * delta


class Adam(Optimizer):
    """Momentum, with each weight's step divided by the root mean square of its gradient.

        m ← β₁ m + (1 - β₁) g           m̂ = m / (1 - β₁ᵗ)
        v ← β₂ v + (1 - β₂) g²          v̂ = v / (1 - β₂ᵗ)
        w ← w - lr · m̂ / (√v̂ + ε)

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        betas: The decays β₁ and β₂ of the two moving averages.
        eps: The ε that prevents division by zero.
        weight_decay: The coefficient λ.
        amsgrad: Whether to use the running maximum of v instead of v.
    """

    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        self.betas, self.eps, self.amsgrad = betas, eps, amsgrad
        super().__init__(params, lr, weight_decay)

    @property
    def slots(self) -> int:  # type: ignore[override]
        return 3 if self.amsgrad else 2

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "weight_decay", "eps")
        if np.shape(self.betas) != (2,):
            raise ValueError(f"betas must be two numbers, not {self.betas}")
        vars(self)["betas"] = tuple(check_unit_interval("each of betas", b) for b in self.betas)

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        m, v = state[:2]
        beta1, beta2 = self.betas
        _update_average(m, g, beta1)
        _update_average(v, g * g, beta2)
        if self.amsgrad:
            v = np.maximum(state[2], v, out=state[2])
        # The two bias corrections are scalars, so they are applied to lr and to ε.
        v_correction = (1 - beta2**step) ** 0.5
        return lr * v_correction / (1 - beta1**step) * m / (np.sqrt(v) + self.eps * v_correction)


class AdamW(Adam):
    """Adam with decoupled weight decay: each step begins with w ← (1 - lr · λ) w.

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        betas: The decays β₁ and β₂ of the two moving averages.
        eps: The ε that prevents division by zero.
        weight_decay: The coefficient λ.
        amsgrad: Whether to use the running maximum of v instead of v.
    """

    decays_directly = True
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)


class DeltaBarDelta(Optimizer):
    """Each weight has its own learning rate r, which grows while its gradient keeps its sign.

        r ← r + κ  if ḡ g > 0,      r ← (1 - φ) r  if ḡ g < 0
        ḡ ← θ ḡ + (1 - θ) g
        w ← w - r · g

    Every r starts at `lr`, and a later change to `lr` scales all steps in proportion. Use full
    batches: the noise of minibatches flips the signs.

    Args:
        params: The tensors to optimize, or parameter groups.
        lr: The learning rate, or a schedule.
        kappa: The additive increase κ.
        phi: The multiplicative decrease φ.
        theta: The decay θ of the average gradient ḡ.
        weight_decay: The coefficient λ.
    """

    slots = 3
    is_pure = True

    def __init__(
        self,
        params: Parameters,
        lr: LearningRate = 1e-2,
        kappa: float = 1e-3,
        phi: float = 0.1,
        theta: float = 0.7,
        weight_decay: float = 0.0,
    ) -> None:
        self.kappa, self.phi, self.theta = kappa, phi, theta
        super().__init__(params, lr, weight_decay)

    def check_settings(self) -> None:
        self._check_floats(check_non_negative, "weight_decay", "kappa")
        self._check_floats(check_unit_interval, "phi", "theta")

    def direction(self, g: np.ndarray, lr: float, step: int, *state: np.ndarray) -> np.ndarray:
        element_lr, mean, initial_lr = state
        element_lr[...] = np.where(initial_lr == 0, lr, element_lr)
        initial_lr[...] = np.where(initial_lr == 0, lr, initial_lr)
        agreement = np.sign(mean) * np.sign(g)
        decrease = np.where(agreement < 0, -self.phi * element_lr, 0)
        element_lr += np.where(agreement > 0, self.kappa, decrease)
        _update_average(mean, g, self.theta)
        return lr / np.where(initial_lr == 0, 1, initial_lr) * element_lr * g


def _update_average(average: np.ndarray, value: np.ndarray, decay: float) -> None:
    """Update an exponential moving average in place."""
    average *= decay
    average += (1 - decay) * value
