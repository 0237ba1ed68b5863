"""A change to any state that a compiled function reads causes a new trace."""

import dataclasses
import functools
import sys
import threading
import types
from dataclasses import dataclass

import numpy as np
import pytest

import autograd_core as ag
import nn

from .guard_assertions import X, assert_tracks_changes

SCALE = 2.0


def apply_scale(x):
    return x * SCALE


class TestGuards:
    def test_guards_global_read_by_helper(self, monkeypatch):
        assert_tracks_changes(
            lambda x: apply_scale(x),
            lambda: monkeypatch.setattr(sys.modules[__name__], "SCALE", 5.0),
        )

    def test_guards_closure_variable(self):
        factor = 1

        def set_factor():
            nonlocal factor
            factor = 3

        assert_tracks_changes(lambda x: x * factor, set_factor)

    def test_guards_container_items(self):
        settings = {"terms": [1.0], "more": (np.ones(3),)}
        assert_tracks_changes(
            lambda x: x * sum(settings["terms"]) + settings["more"][0] * len(settings),
            lambda: settings["terms"].append(2.0),
            lambda: settings["more"][0].fill(4),
            lambda: settings.update(extra=0),
        )

    def test_guards_dict_order(self):
        weights = {"a": 1.0, "b": 2.0}
        assert_tracks_changes(
            lambda x: x * next(iter(weights.values())), lambda: weights.update(a=weights.pop("a"))
        )

    @pytest.mark.parametrize("slots", [False, True])
    def test_guards_attributes_properties_and_class_attributes(self, slots):
        @dataclass(slots=slots)
        class Settings:
            rate: float
            offset = 0.0

            @property
            def doubled_rate(self):
                return 2 * self.rate

        settings = Settings(1.0)
        assert_tracks_changes(
            lambda x: x * settings.doubled_rate + settings.offset,
            lambda: setattr(settings, "rate", 3.0),
            lambda: setattr(Settings, "offset", 1.0),
        )

    def test_guards_attribute_with_computed_name(self):
        class Holder:
            pass

        holder, parts = Holder(), ["ra", "te"]
        holder.rate = 1.0
        assert_tracks_changes(
            lambda x: x * getattr(holder, "".join(parts)), lambda: setattr(holder, "rate", 2.0)
        )

    def test_guards_namespace_partial_default_and_module(self):
        namespace, module, default = (
            types.SimpleNamespace(k=1.0),
            types.ModuleType("settings"),
            [1.0],
        )
        module.__file__, module.k = __file__, 1.0
        inner = functools.partial(
            lambda namespace, x, holder=default: x * namespace.k * holder[0] * module.k, namespace
        )
        assert_tracks_changes(
            inner,
            lambda: setattr(namespace, "k", 2.0),
            lambda: default.__setitem__(0, 3.0),
            lambda: setattr(module, "k", 5.0),
        )

    def test_guards_state_used_implicitly(self):
        @dataclass
        class Settings:
            rate: float

        class Base:
            offset = 0.0

        class Derived(Base):
            pass

        settings, table, local = Settings(1.0), {"a": 1.0}, threading.local()
        values, local.k = table.values(), 1.0
        assert_tracks_changes(
            lambda x: x * dataclasses.astuple(settings)[0] * sum(values) * local.k + Derived.offset,
            lambda: setattr(settings, "rate", 2.0),
            lambda: table.update(a=3.0),
            lambda: setattr(local, "k", 5.0),
            lambda: setattr(Derived, "offset", 1.0),
        )

    def test_guards_closure_under_grad(self):
        power = [2]
        assert_tracks_changes(
            ag.grad(lambda x: (x ** power[0]).sum()), lambda: power.__setitem__(0, 3)
        )

    def test_guards_replaced_layer(self):
        model = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
        with ag.no_grad():
            assert_tracks_changes(
                model,
                lambda: model.layers.__setitem__(1, nn.Sigmoid()),
                lambda: setattr(model[0], "bias", nn.Parameter([5.0, 6.0])),
                lambda: model[0].weight.assign(0.1),
            )

    def test_python_arguments_select_specialization(self):
        function = ag.compile(lambda x, k, *, flip=False: (x[::-1] if flip else x) * k)
        for k in (2, 2.0, True, 0.0, -0.0, np.float64(4), np.float64(5)):
            expected = np.arange(3) * k
            assert function(np.arange(3), k).tobytes() == expected.tobytes()
        assert function(X, 1, flip=True).tolist() == [2, 1, 0]

    def test_unreachable_tensor_is_live_state(self):
        weight = functools.cache(lambda: ag.Tensor(1.0))
        assert assert_tracks_changes(lambda x: x * weight(), lambda: weight().assign(4)).traces == 2

    def test_unused_attributes_cause_no_retrace(self):
        class Trainer:
            def __init__(self):
                self.w, self.history, self.count = ag.variable(1.0), [], 0

            @ag.compile
            def step(self, x):
                self.w.data += x.sum()

            def fit(self):
                for _ in range(12):
                    self.history.append(self.step(X))
                    self.count += 1

        trainer = Trainer()
        trainer.fit()
        assert (trainer.w.item(), Trainer.step.traces) == (37, 1)

    def test_repeated_retracing_warns_with_the_cause(self):
        function = ag.compile(lambda x, k: x * k)
        with pytest.warns(RuntimeWarning, match="argument 1 changed"):
            for k in range(40):
                assert function(X, k)[1] == k
        assert len(function._specializations) == 32

    def test_grad_mode_selects_specialization(self):
        w = ag.variable(2.0)
        function = ag.compile(lambda x: x * w)
        assert function(X).requires_grad and function(X).requires_grad
        with ag.no_grad():
            assert not function(X).requires_grad

    def test_guards_replaced_instance_dict(self):
        class Settings:
            pass

        settings, namespace = Settings(), types.SimpleNamespace(offset=0.0)
        settings.rate, layer = 1.0, nn.LeakyReLU(0.5)
        slope_name = next(name for name, value in vars(layer).items() if value == 0.5)
        assert_tracks_changes(
            lambda x: layer(-x) * settings.rate + namespace.offset,
            lambda: setattr(settings, "__dict__", {"rate": 2.0}),
            lambda: setattr(layer, "__dict__", {**vars(layer), slope_name: 0.1}),
        )

    def test_guards_structured_scalar(self):
        table = np.ones(2, np.dtype([("flag", "i1"), ("rate", "f8")], align=True))
        row = table[0]
        compiled = assert_tracks_changes(lambda x: x * row["rate"], lambda: table["rate"].fill(3))
        assert compiled.traces == 2

    def test_guards_module_imported_by_function(self, tmp_path, monkeypatch):
        (tmp_path / "lazy_settings.py").write_text("import time\nSTART = time.time()\nrate = 2.0\n")
        monkeypatch.syspath_prepend(tmp_path)

        def function(x):
            import lazy_settings

            return x * lazy_settings.rate

        try:
            assert_tracks_changes(
                function, lambda: setattr(sys.modules["lazy_settings"], "rate", 3.0)
            )
        finally:
            sys.modules.pop("lazy_settings", None)
