"""A run whose outputs are its inputs, so that a test chooses them."""

import nn
import optim

from ...helpers import run_fit


class Identity(nn.Module):
    def __init__(self, transform):
        self.scale, self.transform = nn.Parameter(1.0), transform

    def forward(self, x):
        return self.transform(self.scale * x)


def evaluate_outputs(data, loss=nn.functional.cross_entropy, transform=lambda x: x, **kwargs):
    """Return the history of one epoch with a learning rate of 0, and of validation on `data`."""
    model = Identity(transform)
    optimizer = optim.SGD(model.parameters(), lr=0)
    return run_fit(model, optimizer, data, loss, validation=data, epochs=1, shuffle=False, **kwargs)
