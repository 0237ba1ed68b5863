"""`nn.plot.gradient_flow`."""

import numpy as np
import pytest

import nn


@pytest.mark.parametrize(
    "gain, title", [(0.1, "Vanishing"), (1, "Gradient flow"), (10, "Exploding")]
)
def test_gradient_flow_reports_vanishing_exploding_and_dead_units(gain, title):
    class Model(nn.Module):
        def __init__(self):
            self.weights = [nn.Parameter(np.ones((4, 1))) for _ in range(5)]

    model = Model()
    with pytest.raises(ValueError, match="backward"):
        nn.plot.gradient_flow(model)
    for depth, weight in enumerate(model.weights[:4]):
        weight.grad = np.full((4, 1), gain ** (3.0 - depth))
    model.weights[1].grad[0], model.weights[2].grad[0] = 0, np.nan
    ax = nn.plot.gradient_flow(model)
    ax.figure.canvas.draw()
    assert ax.get_title().startswith(title)
    if gain == 1:
        for weight in model.weights[:4]:
            weight.grad *= 1e6
        assert nn.plot.gradient_flow(model).get_title().endswith("$10^{6}$ throughout")
    assert [text.get_text() for text in ax.texts] == [
        "",
        "25%\ndead",
        "NaN\nor ∞",
        "",
        "not\ncomputed",
    ]
