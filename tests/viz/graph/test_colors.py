import numpy as np

import autograd_core as ag
from autograd_core.viz.graph import colors

from ..helpers import list_edge_colors, parse_nodes


def test_colors_distinguish_magnitudes_zero_and_non_finite():
    small, large, zero, infinite = (ag.variable(0.0) for _ in range(4))
    with np.errstate(all="ignore"):
        y = 1e-3 * small + 1e3 * large + 0 * zero + ag.sqrt(infinite)
        y.backward()
    diagram = ag.draw(y)
    fills = {title: fill for title, (_, fill) in parse_nodes(diagram).items()}
    assert (fills["zero"], fills["infinite"]) == (colors.ZERO_FILL, colors.NON_FINITE_FILL)
    assert fills["small"] == colors.interpolate_color(colors.FILL_STOPS, 0)
    assert fills["large"] == colors.interpolate_color(colors.FILL_STOPS, 1)
    assert len(set(list_edge_colors(diagram))) == 5
