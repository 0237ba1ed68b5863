"""`nn.plot.descend` and `nn.plot.loss_surface`."""

import numpy as np

import nn
import optim


def test_loss_surface_limits_exclude_diverged_paths():
    quadratic = lambda w: (w**2).sum()
    paths = {
        name: nn.plot.descend(quadratic, [2, 1], lambda p, lr=lr: optim.SGD(p, lr=lr), 30)
        for name, lr in [("$converging", 0.25), ("diverging", 1.1)]
    }
    np.testing.assert_allclose(paths["$converging"][:3], [[2, 1], [1, 0.5], [0.5, 0.25]])
    ax = nn.plot.loss_surface(quadratic, paths, resolution=10)
    ax.figure.canvas.draw()
    assert 2 < ax.get_xlim()[1] < 5 and len(ax.get_legend().get_texts()) == 2
