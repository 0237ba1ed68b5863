"""The workloads, their data, and their baselines and target speedups.

A workload's `task` is its key in the `BUILDERS` of each module of `benchmarks.systems`. A parameter
named `nn` is this library's `nn` or `torch.nn`, and `xp` is a system's NumPy-like namespace.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .timing import CallWithSetup
from .wide import (
    Attention,
    Autoencoder,
    Gan,
    HessianVectorProduct,
    LanguageModel,
    ResNet,
    build_mlp,
)


@dataclass
class Mlp:
    """A float32 training step: zero-grad, forward, cross-entropy, backward, Adam and `.item()`."""

    widths: list[int]
    activation: str
    batch_size: int
    task: str = "training"
    loss_name = "cross_entropy"

    def build_model(self, nn):
        return build_mlp(nn, self.widths, {"tanh": nn.Tanh, "relu": nn.ReLU}[self.activation])

    def make_data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch_size, self.widths[0]), np.float32)
        return x, rng.integers(self.widths[-1], size=self.batch_size)


@dataclass
class Epoch:
    """An epoch of training, whose time is reported per step."""

    network: Mlp
    steps_per_call: int
    task = "epoch"

    def make_data(self):
        sample_count = self.steps_per_call * self.network.batch_size
        return replace(self.network, batch_size=sample_count).make_data()


@dataclass
class Cnn:
    """A training step of two convolutions, each with ReLU and 2×2 pooling, and a linear layer."""

    image_size: int
    channels: tuple[int, int]
    kernel_size: int
    batch_size: int
    task, loss_name = "training", "cross_entropy"

    def build_model(self, nn):
        layers = []
        for in_channels, out_channels in pairwise((1, *self.channels)):
            conv = nn.Conv2d(
                in_channels, out_channels, self.kernel_size, padding=self.kernel_size // 2
            )
            layers += [conv, nn.ReLU(), nn.MaxPool2d(2)]
        feature_count = self.channels[-1] * (self.image_size // 4) ** 2
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(feature_count, 10))

    def make_data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch_size, 1, self.image_size, self.image_size), np.float32)
        return x, rng.integers(10, size=self.batch_size)


@dataclass
class Recurrent:
    """A training step of a recurrent layer, with a linear layer on its last output."""

    input_size: int
    hidden_size: int
    sequence_length: int
    batch_size: int
    cell_type: str = "LSTM"
    task, loss_name = "training", "cross_entropy"

    def build_model(self, nn):
        class Classifier(nn.Module):
            def forward(self, x):
                return self.head(self.rnn(x)[0][-1])

        rnn_class = {"LSTM": nn.LSTM, "GRU": nn.GRU}[self.cell_type]
        model = Classifier()
        model.rnn = rnn_class(self.input_size, self.hidden_size)
        model.head = nn.Linear(self.hidden_size, 10)
        return model

    def make_data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal(
            (self.sequence_length, self.batch_size, self.input_size), np.float32
        )
        return x, rng.integers(10, size=self.batch_size)


@dataclass
class ScalarMlp:
    """Forward and backward through a ReLU network of scalars, with a hinge loss.

    `make_scalar` converts a float to a system's scalar type.
    """

    widths: list[int]
    sample_count: int
    task = "scalar"

    def make_weights(self, make_scalar):
        """Return nested lists, indexed by layer and neuron, of the weights and then the bias."""
        rng = np.random.default_rng(0)
        return [
            [
                [make_scalar(w) for w in rng.uniform(-1, 1, fan_in + 1).tolist()]
                for _ in range(fan_out)
            ]
            for fan_in, fan_out in pairwise(self.widths)
        ]

    def compute_loss(self, weights, make_scalar, relu):
        rng = np.random.default_rng(1)
        points = rng.standard_normal((self.sample_count, self.widths[0])).tolist()
        labels = rng.choice([-1.0, 1.0], self.sample_count).tolist()
        losses = []
        for point, label in zip(points, labels, strict=True):
            x = [make_scalar(coordinate) for coordinate in point]
            for layer in weights:
                x = [sum((w * xi for w, xi in zip(neuron, x)), neuron[-1]) for neuron in layer]  # noqa: B905
                x = x if layer is weights[-1] else [relu(xi) for xi in x]
            losses.append(relu(1 + x[0] * -label))
        return sum(losses) * (1 / self.sample_count)


@dataclass
class FunctionGradient:
    """The float64 gradient of Rosenbrock's function plus a sum of Gaussians, in NumPy code."""

    size: int
    task = "function"

    def make_data(self):
        return np.random.default_rng(0).uniform(-1, 1, self.size)

    @staticmethod
    def make_objective(xp):
        return lambda x: (
            xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) + xp.sum(xp.exp(-(x**2)))
        )


@dataclass
class Chain:
    """Only the backward pass, through a chain of scalar additions."""

    length: int
    task = "chain"

    def make_benchmark(self, x):
        def build_graph():
            y = x
            for _ in range(self.length):
                y = y + x
            return y

        return CallWithSetup(build_graph, lambda y: y.backward())


class Comparison(NamedTuple):
    """One row of the table: a mode of this library against the fastest of `baselines`."""

    mode: str
    baselines: tuple[str, ...]
    target_speedup: float | None


class WorkloadSpec(NamedTuple):
    workload: object
    comparisons: list[Comparison]


def make_spec(workload, eager_target, compiled_target):
    """Compare eager mode with PyTorch, and compiled mode with PyTorch and JAX."""
    eager = Comparison("eager", ("pytorch",), eager_target)
    compiled = Comparison("compiled", ("pytorch", "jax"), compiled_target)
    return WorkloadSpec(workload, [eager, compiled])


SMALL_MLP = Mlp([2, 32, 32, 3], "tanh", 32)
SCALAR_COMPARISONS = [
    Comparison("eager", ("micrograd",), 7),
    Comparison("compiled", ("casadi",), 2),
]
LARGE_FUNCTION_COMPARISONS = [
    Comparison("eager", ("autograd",), 2),
    Comparison("compiled", ("jax", "inductor"), 2),
]

MAIN = {
    "scalar": WorkloadSpec(ScalarMlp([2, 16, 16, 1], 100), SCALAR_COMPARISONS),
    "mlp-small": make_spec(SMALL_MLP, 2.5, 3),
    "mlp-digits": make_spec(Mlp([64, 128, 10], "relu", 64), 2, 2),
    "mlp-large": make_spec(Mlp([784, 256, 128, 10], "relu", 128), 1, 1.5),
    "cnn": make_spec(Cnn(28, (16, 32), 3, 64), 1, 3),
    "lstm": make_spec(Recurrent(32, 64, 32, 32), 1, 2),
    "function-small": make_spec(FunctionGradient(100), 2.5, 2),
    "function-large": WorkloadSpec(FunctionGradient(10**6), LARGE_FUNCTION_COMPARISONS),
    "fit": WorkloadSpec(Epoch(SMALL_MLP, 200), [Comparison("compiled", ("jax",), 2)]),
    "chain": WorkloadSpec(Chain(10**6), [Comparison("eager", ("pytorch",), 4)]),
}
ODD = {  # sizes that are not multiples of the vector width
    "scalar-odd": WorkloadSpec(ScalarMlp([3, 11, 23, 1], 77), SCALAR_COMPARISONS),
    "mlp-small-odd": make_spec(Mlp([3, 27, 41, 5], "tanh", 19), 2.5, 3),
    "mlp-digits-odd": make_spec(Mlp([57, 150, 7], "relu", 83), 2, 2),
    "mlp-large-odd": make_spec(Mlp([601, 333, 97, 11], "relu", 151), 1, 1.5),
    "cnn-odd": make_spec(Cnn(23, (11, 21), 5, 37), 1, 3),
    "lstm-odd": make_spec(Recurrent(27, 83, 45, 23), 1, 2),
    "gru-odd": make_spec(Recurrent(19, 45, 27, 21, "GRU"), 1, 2),
}
LARGE = {  # sizes where matrix products take nearly all the time
    "mlp-huge": make_spec(Mlp([1024, 1024, 1024, 10], "relu", 256), 1, 1.5),
    "lstm-huge": make_spec(Recurrent(128, 256, 50, 64), 1, 2),
    "lstm-long": make_spec(Recurrent(32, 64, 512, 32), 1, 2),
}
WIDE = {  # the geometric mean of their compiled speedups also has a target
    "autoencoder": make_spec(Autoencoder([600, 200, 24, 200, 600], 96), 1, 1),
    "gan": make_spec(Gan(20, 160, 100, 80), 1, 1),
    "resnet": make_spec(ResNet(24, (24, 48, 96), 20), 1, 1),
    "gru-language": make_spec(LanguageModel(83, 48, 160, 40, 24), 1, 1),
    "attention": make_spec(Attention(96, 4, 48, 20), 1, 1),
    "hvp": make_spec(HessianVectorProduct([50, 120, 120, 10], 100), None, 1),
    "inference-resnet": make_spec(ResNet(40, (32, 64, 128), 6, "inference"), None, 1),
    "inference-mlp": make_spec(Mlp([300, 200, 100, 10], "relu", 1, "inference"), None, 1),
}
WORKLOADS = MAIN | ODD | LARGE | WIDE
