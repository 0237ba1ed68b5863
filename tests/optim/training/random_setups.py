"""Seeded random arguments of `fit`, each with NumPy's value of the loss on the whole data set."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import autograd_core as ag
import nn
from nn import functional

CLASS_COUNT, IGNORED = 3, -100


class Setup(NamedTuple):
    data: tuple
    loss: Callable
    make_model: Callable
    kwargs: dict
    compute_expected: Callable  # from the outputs of all examples to the history's values


def compute_macro_f1(outputs, labels):
    predicted = outputs.argmax(1)
    scores = [
        2
        * ((predicted == c) & (labels == c)).sum()
        / ((predicted == c).sum() + (labels == c).sum())
        for c in np.unique(labels)
    ]
    return np.mean(scores)


def compute_max_error(outputs, targets):
    return np.abs(outputs - targets).max()


def make_random_setup(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rng.integers(20, 50), 4))
    length = rng.choice([1, 2])

    def make_model(model_seed):
        ag.seed(model_seed)
        layers = [nn.Unflatten(1, (CLASS_COUNT, 2))] if length > 1 else []
        return nn.Sequential(nn.MLP([4, 5, CLASS_COUNT * int(length)], nn.Tanh), *layers).astype(
            float
        )

    shape = (len(x), 2) if length > 1 else (len(x),)
    make_task = make_regression if seed % 3 == 2 else make_classification
    targets, loss, metrics, compute_expected = make_task(rng, shape)
    kwargs = {"metrics": metrics, "penalty": [None, nn.L2(0.1)][rng.integers(2)]}
    kwargs["validation"] = x, targets
    return Setup((x, targets), loss, make_model, kwargs, compute_expected)


def make_classification(rng, shape):
    labels = np.sort(rng.integers(CLASS_COUNT, size=shape), axis=0)
    weight = [None, np.array([1.0, 9.0, 0.5]), np.array([0.0, 2.0, 1.0])][rng.integers(3)]
    ignore_index = [None, IGNORED][rng.integers(2)]
    if ignore_index:
        labels[3:14] = labels[rng.random(shape) < 0.2] = IGNORED
    reduction, smoothing = rng.choice(["mean", "mean", "sum"]).item(), rng.choice([0, 0.1]).item()
    options = {"ignore_index": ignore_index, "reduction": reduction, "label_smoothing": smoothing}
    function = partial(functional.cross_entropy, weight=weight, **options)
    losses = [nn.CrossEntropyLoss(weight, **options), function, lambda *pair: function(*pair)]
    form = rng.integers(3)
    metrics = [nn.accuracy, compute_macro_f1][: rng.integers(3)]
    if form == 2 and ignore_index:  # a lambda does not tell fit its ignore_index
        metrics = [partial(nn.accuracy, ignore_index=IGNORED)]

    def compute_expected(outputs):
        logits, y = np.moveaxis(outputs, 1, -1)[labels != IGNORED], labels[labels != IGNORED]
        w = np.ones(CLASS_COUNT) if weight is None else weight
        terms = w * (np.log(np.exp(logits).sum(1, keepdims=True)) - logits)
        total = ((1 - smoothing) * terms[np.arange(len(y)), y] + smoothing * terms.mean(1)).sum()
        divisor = w[y].sum() if reduction == "mean" else 1 if form == 2 else len(labels)
        values = [(logits.argmax(1) == y).mean(), compute_macro_f1(logits, y)]
        return [total / divisor, *values[: len(metrics)]]

    return labels, losses[form], metrics, compute_expected


def make_regression(rng, shape):
    targets = np.sort(rng.random((shape[0], CLASS_COUNT, *shape[1:])), axis=0)
    weight = np.array([1.0, 9.0, 0.5])

    def compute_soft_cross_entropy(outputs):
        terms = targets * (np.log(np.exp(outputs).sum(1, keepdims=True)) - outputs)
        return (np.moveaxis(terms, 1, -1) @ weight).mean()

    loss, compute_loss = [
        (nn.MSELoss(), lambda o: ((o - targets) ** 2).mean()),
        (partial(functional.l1_loss, reduction="sum"), lambda o: abs(o - targets).sum() / len(o)),
        (lambda o, t: ((o - t) ** 2).mean().sqrt(), lambda o: ((o - targets) ** 2).mean() ** 0.5),
        (lambda o, t: abs(o - t).max(), lambda o: abs(o - targets).max()),
        (nn.CrossEntropyLoss(weight), compute_soft_cross_entropy),
    ][rng.integers(5)]
    metrics = [compute_max_error][: rng.integers(2)]
    return targets, loss, metrics, lambda o: [compute_loss(o), *[f(o, targets) for f in metrics]]
