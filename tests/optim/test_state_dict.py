"""Saving and loading an optimizer's state."""

import numpy as np
import pytest

import nn
import optim
from optim import schedules

from .helpers import (
    assert_same_parameters,
    make_batches,
    make_network,
    make_step,
)

ELEMENTWISE_OPTIMIZERS = ["SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW", "DeltaBarDelta"]


@pytest.mark.parametrize("name", ELEMENTWISE_OPTIMIZERS)
def test_loaded_optimizer_continues_bitwise_identically(name, tmp_path):
    def create_pair():
        model = make_network(np.float32)
        return model, getattr(optim, name)(model.parameters(), lr=schedules.cosine(0.05, 10))

    (model, optimizer), (clone, clone_optimizer), data = (
        create_pair(),
        create_pair(),
        make_batches([16] * 6),
    )
    optimizer.weight_decay = 0.3
    for count, batch in enumerate(data[:3]):
        model[0].bias.requires_grad = count != 1  # so that it is one step behind its bucket
        make_step(model, optimizer)(*batch)
    nn.save(optimizer, tmp_path / "optimizer")
    clone.load_state_dict(model.state_dict())
    nn.load(clone_optimizer, tmp_path / "optimizer")
    for batch in data[3:]:
        make_step(model, optimizer)(*batch), make_step(clone, clone_optimizer)(*batch)
    assert_same_parameters(model, clone, 0)


def test_state_dict_is_a_copy_and_mismatched_state_is_rejected():
    model = make_network()
    optimizer = optim.Adam(model.parameters())
    before = optimizer.state_dict()
    make_step(model, optimizer)(*make_batches([8])[0])
    assert not any(array.any() for key, array in before.items() if "slot" in key)
    current = optimizer.state_dict()
    for other, message in [
        (optim.AdamW(model.parameters()), "keys do not match Adam"),
        (optim.Adam(nn.MLP([7, 40, 5]).parameters()), r"0\.2\.slot0 has shape \(4, 40\)"),
        (optim.Adam(model.parameters(), lr=lambda t: 0.1), "saved with a schedule"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(other.state_dict())
    np.testing.assert_equal(optimizer.state_dict(), current)
