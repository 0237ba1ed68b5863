"""Recovery from a loss or a weight that is not finite."""

import pytest
from numpy.testing import assert_equal

import nn
import optim

from ..helpers import (
    make_model_and_optimizer,
    run_fit,
)


@pytest.mark.parametrize("compile", [False, True])
def test_non_finite_loss_raises_diverged_and_restores_snapshot(compile, tmp_path):
    model, optimizer = make_model_and_optimizer(
        lambda t: 0.01 if t < 5 else 1e30, optimizer_class=optim.SGD
    )
    kwargs = {"batch_size": 10, "compile": compile}
    with pytest.raises(optim.Diverged, match=r"at step 7.*after step 5") as caught:
        run_fit(model, optimizer, epochs=9, checkpoint=tmp_path / "run", **kwargs)
    reference, reference_optimizer = make_model_and_optimizer(0.01, optimizer_class=optim.SGD)
    assert caught.value.history == run_fit(reference, reference_optimizer, epochs=1, **kwargs)
    assert_equal(model.state_dict(), reference.state_dict())
    assert_equal(
        nn.load(make_model_and_optimizer()[0], tmp_path / "run").state_dict(),
        reference.state_dict(),
    )


def test_non_finite_weights_after_last_step_are_reverted():
    model, optimizer = make_model_and_optimizer(1e300, optimizer_class=optim.SGD)
    with pytest.raises(optim.Diverged, match=r"0.weight is not finite after step 1"):
        run_fit(model, optimizer, epochs=1, batch_size=None)
    assert_equal(model.state_dict(), make_model_and_optimizer()[0].state_dict())
