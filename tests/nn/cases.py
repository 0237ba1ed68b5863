"""Test cases for every layer and loss.

A layer case is a factory and an input shape. The factory takes a library, `nn` or `torch.nn`, and
returns a module.
"""

import numpy as np

import nn


def make_factory(name, *args, **kwargs):
    def make_module(library):
        return getattr(library, name)(*args, **kwargs)

    make_module.__name__ = "-".join(map(str, [name, *args, *kwargs])).replace(" ", "")
    return make_module


def make_trainable_factory(name, *args, **kwargs):
    """Prepend a `Linear`, so that gradients flow through a layer that has no parameters."""
    make_module = make_factory(name, *args, **kwargs)

    def make_sequential(library):
        return library.Sequential(library.Linear(6, 6), make_module(library))

    make_sequential.__name__ = make_module.__name__
    return make_sequential


def make_convolutional_network(library):
    return library.Sequential(
        library.Conv2d(1, 4, 3, padding=1),
        library.BatchNorm2d(4),
        library.ReLU(),
        library.MaxPool2d(2),
        library.Flatten(),
        library.Linear(144, 3),
    )


IMAGE_SHAPE = (3, 4, 7, 6)
PYTORCH_LAYERS = [
    (make_factory("Linear", 6, 3), (2, 4, 6)),
    (make_factory("Linear", 6, 3, bias=False), (6,)),
    (make_factory("Embedding", 5, 3, padding_idx=-1), "indices"),
    (make_factory("Conv1d", 4, 6, 3, 2, 1, 2, 2), (3, 4, 9)),
    (make_factory("Conv2d", 4, 2, (3, 2), (2, 1), (1, 0), bias=False), IMAGE_SHAPE),
    (make_factory("Conv2d", 4, 4, 3, padding="same", dilation=2, groups=4), IMAGE_SHAPE[1:]),
    (
        make_trainable_factory("Conv2d", 4, 2, (3, 2), padding="same", padding_mode="reflect"),
        IMAGE_SHAPE,
    ),
    (make_trainable_factory("Conv2d", 4, 2, 3, 2, (1, 2), padding_mode="circular"), IMAGE_SHAPE),
    (make_trainable_factory("Conv1d", 4, 2, 3, padding=2, padding_mode="replicate"), (3, 4, 6)),
    (make_factory("Conv3d", 3, 2, 2), (2, *IMAGE_SHAPE)),
    (make_factory("ConvTranspose1d", 4, 2, 3, 2), (3, 4, 5)),
    (make_factory("ConvTranspose2d", 4, 6, 3, 2, 1, 1, 2, True, 2), IMAGE_SHAPE),
    (make_convolutional_network, (8, 1, 12, 12)),
    (make_trainable_factory("MaxPool1d", 2), (3, 4, 6)),
    (make_trainable_factory("MaxPool2d", 3, 2, 1, ceil_mode=True), IMAGE_SHAPE),
    (make_trainable_factory("MaxPool2d", (3, 6)), IMAGE_SHAPE),
    (make_trainable_factory("AvgPool2d", (6, 3), (2, 3)), IMAGE_SHAPE),
    (make_trainable_factory("AvgPool1d", 3, 1, 1), (3, 4, 6)),
    (make_trainable_factory("AvgPool2d", 2, ceil_mode=True), IMAGE_SHAPE),
    (make_trainable_factory("AvgPool2d", 2, divisor_override=3), IMAGE_SHAPE),
    (make_trainable_factory("AdaptiveAvgPool2d", (3, 4)), IMAGE_SHAPE),
    (make_trainable_factory("AdaptiveAvgPool2d", (None, 2)), IMAGE_SHAPE),
    (make_trainable_factory("AdaptiveAvgPool2d", 1), IMAGE_SHAPE),
    (make_trainable_factory("Flatten", 1, 2), IMAGE_SHAPE),
    (make_trainable_factory("Unflatten", -1, (2, -1)), IMAGE_SHAPE),
    *[
        (make_trainable_factory(name), (5, 6))
        for name in "ReLU LeakyReLU PReLU ELU GELU SiLU Sigmoid Tanh Softplus Identity".split()
    ],
    (make_trainable_factory("PReLU", 4, 0.1), IMAGE_SHAPE),
    (make_trainable_factory("ELU", 0.5), (5, 6)),
    (make_trainable_factory("GELU", "tanh"), (5, 6)),
    (make_trainable_factory("Softplus", 3, 1), (5, 6)),
    (make_trainable_factory("Softmax", 0), (5, 6)),
    (make_trainable_factory("LogSoftmax", 1), (5, 6)),
    (make_trainable_factory("BatchNorm1d", 6), (5, 6)),
    (make_trainable_factory("BatchNorm1d", 6, momentum=None), (200, 6)),
    (make_trainable_factory("BatchNorm1d", 4, affine=False), (3, 4, 6)),
    (make_trainable_factory("BatchNorm2d", 4, 0.1, 0.3), IMAGE_SHAPE),
    (make_trainable_factory("BatchNorm2d", 4, track_running_stats=False), IMAGE_SHAPE),
    (make_trainable_factory("LayerNorm", 6, bias=False), (200, 6)),
    (make_trainable_factory("LayerNorm", (7, 6)), IMAGE_SHAPE),
    (make_trainable_factory("GroupNorm", 2, 4), IMAGE_SHAPE),
    (make_trainable_factory("GroupNorm", 4, 4, affine=False), (8, 4, 7, 6)),
    (make_factory("RNN", 3, 4, 2, nonlinearity="relu", bidirectional=True), (5, 2, 3)),
    (make_factory("RNN", 3, 4, bias=False), (5, 3)),
    (make_factory("GRU", 3, 4, 2, batch_first=True, bidirectional=True), (2, 3, 3)),
    (make_factory("GRU", 3, 20), (3, 2, 3)),
    (make_factory("LSTM", 3, 4, 2, bidirectional=True), (3, 2, 3)),
    (make_factory("LSTM", 3, 16, batch_first=True), (2, 11, 3)),
    (make_factory("RNNCell", 3, 4), (2, 3)),
    (make_factory("GRUCell", 3, 4, bias=False), (3,)),
    (make_factory("LSTMCell", 3, 16), (2, 3)),
]

EXTRA_LAYERS = [
    *[
        (make_trainable_factory(name), (5, 6))
        for name in "LeCunTanh Abs Square Sign Dropout".split()
    ],
    (make_trainable_factory("Maxout", 3), (5, 6)),
    (make_trainable_factory("Dropout2d"), IMAGE_SHAPE),
    (make_trainable_factory("StochasticDepth", 0.5), IMAGE_SHAPE),
    (make_trainable_factory("FractionalMaxPool2d", 2, output_ratio=0.7), IMAGE_SHAPE),
    (make_factory("DropConnect", 6, 3), (5, 6)),
    (make_factory("LSTM", 3, 4, 2, dropout=0.5), (3, 2, 3)),
    (lambda library: nn.Residual(nn.Linear(6, 2), shortcut=nn.Linear(6, 2)), (5, 6)),
]


def draw_input(shape, rng):
    return rng.integers(0, 5, (4, 3)) if shape == "indices" else rng.normal(size=shape)


def flatten_outputs(result):
    return (
        [y for item in result for y in flatten_outputs(item)] if type(result) is tuple else [result]
    )


def compute_square_loss(result):
    return sum(((y - 0.5) ** 2).mean() for y in flatten_outputs(result))


def draw_labels(rng, shape):
    return rng.permutation(np.arange(np.prod(shape) // shape[1]) % shape[1]).reshape(
        shape[:1] + shape[2:]
    )


def draw_probabilities(rng, shape):
    values = rng.random(shape) * (rng.random(shape) > 0.3)
    values[:, 0] += 0.1
    return values / values.sum(1, keepdims=True)


def draw_normal(rng, shape):
    return rng.normal(size=shape)


WEIGHT = np.array([0.5, 1.0, 2.0])
# The class name, its keyword arguments, the preceding activation, and the target generator.
LOSSES = [
    ("CrossEntropyLoss", {}, "Identity", draw_labels),
    ("CrossEntropyLoss", {"weight": WEIGHT, "ignore_index": 1}, "Identity", draw_labels),
    ("CrossEntropyLoss", {"weight": WEIGHT, "label_smoothing": 0.2}, "Identity", draw_labels),
    (
        "CrossEntropyLoss",
        {"weight": WEIGHT, "label_smoothing": 0.2},
        "Identity",
        draw_probabilities,
    ),
    ("NLLLoss", {"weight": WEIGHT, "ignore_index": 0}, "LogSoftmax", draw_labels),
    ("BCELoss", {"weight": WEIGHT}, "Sigmoid", draw_probabilities),
    (
        "BCEWithLogitsLoss",
        {"weight": WEIGHT, "pos_weight": WEIGHT + 1},
        "Identity",
        draw_probabilities,
    ),
    ("MSELoss", {}, "Identity", draw_normal),
    ("L1Loss", {}, "Identity", draw_normal),
    ("HuberLoss", {"delta": 0.7}, "Identity", draw_normal),
    ("KLDivLoss", {}, "LogSoftmax", draw_probabilities),
    ("KLDivLoss", {"log_target": True}, "LogSoftmax", draw_normal),
]
