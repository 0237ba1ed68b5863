"""Modules that hold a layer indirectly."""

from collections import deque, namedtuple
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import autograd_core as ag
import nn

Pair = namedtuple("Pair", "layer size")


@dataclass(frozen=True, slots=True)
class Record:
    layer: nn.Module


class Opaque:
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x)


class Holder(nn.Module):
    def __init__(self, body, get_layer=lambda body: body):
        self.body, self.get_layer = body, get_layer

    def forward(self, x):
        return self.get_layer(self.body)(x)


def get_layer_attribute(body):
    return body.layer


# By name: a function from a layer to a model, and the layer's path in that model.
NAMED_HOLDERS = {
    "compile": (lambda layer: Holder(ag.compile(layer)), "body"),
    "recompute": (lambda layer: Holder(ag.recompute(layer)), "body"),
    "partial": (lambda layer: Holder(partial(layer)), "body"),
    "partial_argument": (lambda layer: Holder(partial(nn.Linear.forward, layer)), "body.args.0"),
    "method": (lambda layer: Holder(layer.forward), "body"),
    "nested": (lambda layer: Holder(ag.compile(ag.recompute(layer.forward))), "body"),
    "sequential": (lambda layer: nn.Sequential(nn.Identity(), ag.compile(layer)), "1"),
    "named_sequential": (lambda layer: nn.Sequential({"a": ag.recompute(layer)}), "a"),
    "deque": (lambda layer: Holder(deque([layer]), lambda body: body[0]), "body.0"),
    "named_tuple": (lambda layer: Holder(Pair(layer, 1), get_layer_attribute), "body.0"),
    "dataclass": (lambda layer: Holder(Record(layer), get_layer_attribute), "body.layer"),
    "namespace": (
        lambda layer: Holder(SimpleNamespace(layer=layer), get_layer_attribute),
        "body.layer",
    ),
}
UNNAMED_HOLDERS = {
    "set": lambda layer: Holder({layer}, lambda body: next(iter(body))),
    "object": lambda layer: Holder(Opaque(layer)),
    "closure": lambda layer: nn.Sequential(lambda x: layer(x)),
    "default": lambda layer: Holder(lambda x, function=layer: function(x)),
    "compiled_closure": lambda layer: Holder(ag.compile(lambda x: layer(x))),
}
