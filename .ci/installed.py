"""Smoke test of an installed wheel: train, compile and draw."""

from importlib.resources import files

import numpy as np

import autograd_core as ag
import nn
import optim

for package in (ag, nn, optim):
    assert "site-packages" in package.__file__, package.__file__
    assert files(package).joinpath("py.typed").is_file(), package

model = nn.MLP([2, 8, 2])
optimizer = optim.Adam(model.parameters(), lr=0.05)
points = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
labels = np.array([0, 0, 0, 1])


def train_step():
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(points), labels)
    loss.backward()
    optimizer.step()
    return loss


compiled_step = ag.compile(train_step)
losses = [compiled_step().item() for _ in range(100)]
assert losses[-1] < losses[0] / 2, losses
assert b"cross_entropy" in ag.draw(train_step()).render("svg")
assert "togglePlayback" in ag.explain(ag.variable(1.0) * 2).html
print("The installed wheel trains, compiles and draws.")
