"""`nn.summary`."""

import threading

import numpy as np
import pytest

import nn


def test_summary_reports_shapes_and_counts_and_changes_nothing():
    shared = nn.Linear(8, 8)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), shared, shared)
    model[0].bias.requires_grad = False
    model[2].eval()
    state, attributes = model.state_dict(), [dict(vars(m)) for m in model.modules()]
    summary = nn.summary(model, np.ones((5, 1, 4, 4)))
    assert [(row.path, row.shape, row.parameters, row.calls) for row in summary.rows] == [
        ("(model)", (5, 8), 96, 1),
        ("0", (5, 2, 2, 2), 20, 1),
        ("1", (5, 2, 2, 2), 4, 1),
        ("2", (5, 8), 0, 1),
        ("3", (5, 8), 72, 2),
    ]
    assert "96 parameters (94 trainable)" in str(summary)
    np.testing.assert_equal(model.state_dict(), state)
    with pytest.raises(ValueError):
        nn.summary(model, np.ones(3))
    assert [vars(m) for m in model.modules()] == attributes


def test_summary_reports_nested_outputs_and_escapes_names():
    class Model(nn.Module):
        def __init__(self):
            self.parts = {"<b>": nn.Linear(1, 1)}

        def forward(self, x):
            return x, {"twice": 2 * x}

    summary = nn.summary(Model(), np.ones(1))
    assert summary.rows[0].shape == [(1,), {"twice": (1,)}]
    assert "not called" in str(summary) and "parts.&lt;b&gt;" in summary._repr_html_()


def test_summary_ignores_calls_from_other_threads():
    layer = nn.Linear(2, 3)

    def call_layer_in_thread(x):
        thread = threading.Thread(target=layer, args=(np.ones((7, 2)),))
        thread.start()
        thread.join()
        return x

    row = nn.summary(nn.Sequential(call_layer_in_thread, layer), np.ones((4, 2))).rows[1]
    assert (row.shape, row.calls) == ((4, 3), 1)


def test_summary_keeps_existing_hooks():
    layer = nn.Identity()
    layer.register_forward_hook(lambda module, args, output: output[:1])
    assert nn.summary(layer, np.ones(3)).rows[0].shape == (1,)
    assert layer(np.ones(3)).shape == (1,)
