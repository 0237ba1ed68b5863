"""`detect_anomaly`."""

import threading

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim
from autograd_core.core.context import context
from autograd_core.core.tensor import wrap_array
from autograd_core.fast_paths.forward import apply_fast


def capture_anomaly_message(function, **kwargs):
    with pytest.raises(FloatingPointError) as raised, ag.detect_anomaly(**kwargs):
        function()
    return str(raised.value)


def test_forward_anomaly_names_op_source_line_and_inputs():
    x = ag.variable([1.0, -2.0, 3.0], "x")
    message = capture_anomaly_message(lambda: ag.exp(ag.log(x)))
    assert message.startswith("log gave nan at [1] in the forward pass")
    assert "ag.exp(ag.log(x))" in message and "input 1 (x): -2.0 at [1]; shape (3,)" in message


def test_anomaly_is_detected_in_scalars_and_untracked_tensors():
    a, b = ag.variable(1.0), ag.variable(0.0)
    assert capture_anomaly_message(lambda: a / b).startswith("divide gave inf")
    assert capture_anomaly_message(lambda: ag.Tensor(1e3).exp()).startswith("exp gave inf")


def test_non_finite_input_is_reported_at_user_source_line():
    model = nn.MLP([2, 3, 1])
    message = capture_anomaly_message(lambda: model([[1.0, np.nan]]))
    assert "already" in message and "model([[1.0, np.nan]])" in message


@pytest.mark.parametrize("differentiate", [lambda y, x: y.backward(), ag.gradients])
def test_backward_anomaly_names_forward_line_and_changes_no_leaf(differentiate):
    x = ag.variable([4.0, 0.0])

    def run_passes():
        root = ag.sqrt(x)
        differentiate((root + 2 * x).sum(), x)

    message = capture_anomaly_message(run_passes)
    assert message.startswith("sqrt gave inf at [1] in the backward pass")
    assert "root = ag.sqrt(x)" in message and x.grad is None


def test_backward_anomaly_covers_earlier_graphs_overflow_and_higher_orders():
    x = ag.variable(0.0)
    assert "inside detect_anomaly() too" in capture_anomaly_message((x**0.5).backward)
    assert "summed" in capture_anomaly_message(lambda: (x * 1e308 + x * 1e308).backward())
    assert capture_anomaly_message(lambda: ag.grad(ag.grad(ag.sqrt))(0.0)).startswith(
        "sqrt gave inf"
    )


def test_masked_gradient_and_allowed_infinity_do_not_raise():
    x = ag.variable([0.0, 4.0])
    with ag.detect_anomaly():
        y = np.where(x > 0, ag.sqrt(x), 0).sum()
        assert ag.gradients(y, x, create_graph=True)[0].tolist() == [0, 0.25]
    with ag.detect_anomaly(allow_infinity=True):
        assert np.where(x > 0, x, -np.inf).softmax().tolist() == [0, 1]
    assert capture_anomaly_message(lambda: x / 0 * 0, allow_infinity=True).startswith(
        "divide gave nan"
    )


def test_anomaly_is_detected_in_compiled_function():
    step = ag.compile(lambda x: ag.log(x).sum())
    step(ag.Tensor([1.0]))
    assert capture_anomaly_message(lambda: step(ag.Tensor([-1.0]))).startswith("log gave nan")
    assert step(ag.Tensor([1.0])).item() == 0


def test_anomaly_in_fused_layer_names_inner_op():
    layer = nn.LayerNorm(64)
    assert " gave nan" in capture_anomaly_message(
        lambda: layer(np.full((64, 64), np.nan, np.float32))
    )


def test_detect_anomaly_does_not_change_finite_training(rng):
    def train_model():
        ag.seed(0)
        model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2, padding=1))
        model = nn.Sequential(model, nn.ReLU(), nn.Flatten(), nn.Linear(18, 2))
        optimizer = optim.Adam(model.parameters())
        history = optim.fit(model, nn.CrossEntropyLoss(), optimizer, data, epochs=2, progress=False)
        return history["loss"]

    data = rng.normal(size=(16, 1, 6, 6)), np.arange(16) % 2
    assert ag.detect_anomaly()(train_model)() == pytest.approx(train_model(), 1e-5)


def test_detect_anomaly_is_thread_local_and_restores_state():
    before, results = (apply_fast, wrap_array, ag.Tensor._process_op), []
    with ag.detect_anomaly():
        thread = threading.Thread(target=lambda: results.append(ag.variable(np.nan) * 2))
        thread.start()
        thread.join()
        for _ in range(2):  # the outer block stays active after an inner block and an error
            capture_anomaly_message(lambda: ag.variable(np.nan) * 2)
            with pytest.raises(FloatingPointError):
                ag.variable(np.nan) * 2
    assert np.isnan(results[0].item())
    assert before == (apply_fast, wrap_array, ag.Tensor._process_op)
    assert context.interceptors == ()


def test_inner_allow_infinity_overrides_outer_block():
    x = ag.variable(0.0)
    with ag.detect_anomaly():
        with ag.detect_anomaly(allow_infinity=True):
            assert np.log(x).item() == -np.inf
        with pytest.raises(FloatingPointError):
            np.log(x)


def test_detect_anomaly_accepts_outputs_of_different_shapes():
    with ag.detect_anomaly():
        _, pullback = ag.vjp(lambda x: (x * 2, x.sum()), np.ones(2))
        (gradient,) = pullback((np.ones(2), 1.0))
    assert gradient.tolist() == [3, 3]
