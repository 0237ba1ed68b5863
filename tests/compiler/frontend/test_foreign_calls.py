"""A call into another library is known to be pure, or guarded, or rejected."""

import collections
import contextlib
import copy
import ctypes
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import heapq
import itertools
import json
import logging
import math
import operator
import os
import pathlib
import queue
import random
import re
import statistics
import string
import sys
import time
import typing
import uuid
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import autograd_core as ag

from .guard_assertions import X, assert_rejected, assert_tracks_changes

LOGGER = logging.getLogger(__name__)


class Mode(enum.Enum):
    TRAIN = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float = 2.0
    sizes: list = dataclasses.field(default_factory=list)


@functools.singledispatch
def convert_number(value):
    return float(value)


@contextlib.contextmanager
def provide_rate():
    yield 2.0


def use_context_managers():
    with provide_rate() as rate, np.errstate(all="ignore"), warnings.catch_warnings():
        return rate


def import_lazily():
    from scipy.interpolate import CubicSpline

    return float(CubicSpline([0, 1, 2], [0, 1, 4])(1.5))


PURE_COMPUTATIONS = {
    "numpy": lambda: np.linalg.norm(np.linspace(0, 1, 5).cumsum()) + np.finfo("f4").eps,
    "seeded": lambda: np.random.default_rng(1).normal() + random.Random(1).gauss(0, 1),
    "math": lambda: math.sqrt(2) + math.prod([1, 2]) + statistics.mean([1, 2]),
    "scipy": lambda: scipy.special.logsumexp([1, 2]) + scipy.linalg.expm(np.eye(2))[0, 0],
    "scipy.stats": lambda: scipy.stats.norm.cdf(0.5),
    "itertools": lambda: sum(itertools.accumulate(itertools.islice(itertools.count(), 4))),
    "functools": lambda: functools.reduce(operator.add, map(functools.partial(pow, 2), [1, 2])),
    "singledispatch": lambda: convert_number(3),
    "dataclasses": lambda: dataclasses.asdict(dataclasses.replace(Settings(), rate=3.0))["rate"],
    "enum": lambda: Mode.TRAIN.value + Mode(2).value + len(Mode["TRAIN"].name),
    "collections": lambda: (
        collections.Counter("aab").most_common(1)[0][1]
        + collections.deque([1]).pop()
        + collections.ChainMap({"a": 1})["a"]
        + collections.namedtuple("Point", "x")(1)._asdict()["x"]
    ),
    "text": lambda: len(f"{1.5:.2f}".upper() + string.capwords("a") + re.sub("a+", "b", "aa")),
    "numbers": lambda: float(fractions.Fraction(1, 3)) + float(decimal.Decimal("2").sqrt()),
    "copy": lambda: copy.deepcopy({"a": [Settings()]})["a"][0].rate + heapq.nlargest(1, [1])[0],
    "json": lambda: typing.cast(float, json.loads(json.dumps(2.5))),
    "dates": lambda: datetime.date(2020, 1, 2).toordinal() + datetime.timedelta(1).total_seconds(),
    "paths": lambda: len((pathlib.Path("a") / "b.txt").stem + os.path.join("a", "b")),
    "context managers": use_context_managers,
    "lazy import": import_lazily,
    "disabled logging": lambda: LOGGER.debug("step") or 2,
}


@pytest.mark.parametrize("name", PURE_COMPUTATIONS)
def test_pure_library_code_compiles(name):
    compute = PURE_COMPUTATIONS[name]
    compiled = ag.compile(lambda x: x * compute())
    results = [compiled(X) for _ in range(4)]
    assert compiled.traces <= 2  # the first call may fill a library's cache
    assert_allclose(results, [X * compute()] * 4)


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: x * time.time(), "time.time"),  # here
        (lambda x: x * datetime.datetime.now().second, "now"),  # here
        (lambda x: x * datetime.date.today().day, "today"),  # here
        (lambda x: x * np.datetime64("now").astype(int), "datetime64"),  # here
        (lambda x: x * os.getpid(), "getpid"),  # here
        (lambda x: x * uuid.uuid1().int, "uuid"),  # here
        (lambda x: x * pathlib.Path(__file__).stat().st_size, "stat"),  # here
        (lambda x: warnings.warn("step", stacklevel=1), "warn"),  # here
        (lambda x: LOGGER.error("step"), "logging"),  # here
        (lambda x: sys.stdout.write("step"), "write"),  # here
    ],
)
def test_rejects_impure_call(function, match):
    assert_rejected(function, X, match=match)


def test_rejects_impure_root_and_partial():
    read_clock = functools.partial(time.time)
    assert_rejected(lambda x: x * read_clock(), X, match="time")  # here
    with pytest.raises(ag.CompileError, match="perf_counter"):
        ag.compile(time.perf_counter)()


@pytest.mark.parametrize("queue_type", [queue.SimpleQueue, queue.Queue])
def test_rejects_queue_before_taking_item(queue_type):
    items = queue_type()
    items.put(2.0)
    assert_rejected(lambda x: x * items.get(), X, match="get")  # here
    assert items.qsize() == 1
    assert ag.compile(lambda x: x * ag.host(items.get))(X)[1] == 2


def test_rejects_file_access_before_it_happens(tmp_path):
    path = tmp_path / "log.txt"
    with path.open("w") as file:
        assert_rejected(lambda x: file.write("step"), X, match="write")  # here
    assert_rejected(lambda x: path.write_text("step"), X, match="open")  # here
    assert path.read_text() == ""
    np.save(tmp_path / "rate.npy", 2.0)
    assert_rejected(lambda x: x * np.load(tmp_path / "rate.npy"), X, match="open")  # here


def test_guards_environment_variables(monkeypatch):
    monkeypatch.setenv("RATE", "2")
    monkeypatch.delenv("OFFSET", raising=False)
    compiled = assert_tracks_changes(
        lambda x: x * float(os.environ["RATE"]) + float(os.environ.get("OFFSET", 0)),
        lambda: monkeypatch.setenv("RATE", "3"),
        lambda: monkeypatch.setenv("OFFSET", "1"),
    )
    assert compiled.traces == 3
    assert_tracks_changes(
        lambda x: x * float(os.getenv("RATE")), lambda: monkeypatch.setenv("RATE", "4")
    )


def test_guards_library_globals_buffers_and_private_attributes(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["1"])
    number, polynomial = ctypes.c_double(1), np.poly1d([1.0, 0.0])
    assert_tracks_changes(
        lambda x: x * float(sys.argv[0]) * number.value * polynomial(1.0),
        lambda: sys.argv.insert(0, "2"),
        lambda: setattr(number, "value", 3),
        lambda: polynomial.__setitem__(1, 5.0),
    )


def test_guards_widget_value():
    slider = pytest.importorskip("ipywidgets").FloatSlider(1.0)
    compiled = assert_tracks_changes(
        lambda x: x * slider.value, lambda: setattr(slider, "value", 2)
    )
    assert compiled.traces == 2
    assert_rejected(lambda x: setattr(slider, "value", 3), X, match="__set__")  # here
    assert slider.value == 2


def test_guards_pytorch_tensor_and_rejects_its_functions():
    torch = pytest.importorskip("torch")
    weights = torch.ones(3)
    for function in (
        lambda x: x * weights.numpy(),
        lambda x: x * np.asarray(weights.detach().numpy()),
        lambda x: x * weights[0].item(),
        lambda x: x * float(weights[0] * 2),
    ):
        assert assert_tracks_changes(function, lambda: weights.add_(1)).traces == 2
    assert_rejected(lambda x: x * torch.rand(3).numpy(), X, match="rand")  # here


def test_installed_root_function_counts_as_user_code():
    filename = os.path.join(os.path.dirname(np.__path__[0]), "installed_model.py")
    namespace = {"__name__": "installed_model", "__file__": filename}
    exec(compile("rate = 2.0\ndef apply_rate(x): return x * rate", filename, "exec"), namespace)
    assert_tracks_changes(namespace["apply_rate"], lambda: namespace.update(rate=3.0))
    assert_rejected(lambda x: namespace["apply_rate"](x), X, match="installed_model")  # here
