"""`gradients`, which differentiates an existing graph."""

import autograd_core as ag


def test_gradients_differentiates_existing_graph_twice():
    x, unused = ag.variable(2.0), ag.variable([1.0])
    square = x * x
    dx, dsquare, dunused = ag.gradients(square * x, [x, square, unused], create_graph=True)
    assert (dx.item(), dsquare.item(), dunused.tolist()) == (12, 2, [0])
    assert ag.gradients(dx, [x])[0].item() == 12 and x.grad is None
