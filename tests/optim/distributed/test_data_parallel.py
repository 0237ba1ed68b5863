"""`DataParallel` without mpiexec, and without MPI."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim


def test_single_rank_matches_wrapped_optimizer(tmp_path):
    def train_model(wrap, epochs, **kwargs):
        ag.seed(0)
        model, data = nn.MLP([2, 8, 2], dropout=0.2), nn.datasets.moons(50)
        optimizer = wrap(optim.Adam(model.parameters()))
        loss = nn.CrossEntropyLoss()
        optim.fit(model, loss, optimizer, data, epochs=epochs, progress=False, **kwargs)
        return model.state_dict()

    train_model(lambda inner: inner, 2, checkpoint=tmp_path / "run")
    resumed = train_model(optim.DataParallel, 4, checkpoint=tmp_path / "run")
    np.testing.assert_equal(resumed, train_model(lambda inner: inner, 4))


def test_data_parallel_forwards_to_wrapped_optimizer():
    inner = optim.SGD([ag.variable(1.0)], lr=0.1)
    optimizer = optim.DataParallel(inner)
    optimizer.lr, optimizer.momentum = 0.5, 0.9
    assert (inner.lr, inner.momentum, optimizer.param_groups[0]["lr"]) == (0.5, 0.9, 0.5)
    assert copy.deepcopy(optimizer).lr == 0.5
    assert [y.tolist() for _, y in optimizer.shards(nn.data.batches([1], [2]))] == [[2]]
    assert optimizer.average(3) == 3.0
    with pytest.raises(AttributeError, match="cannot be changed"):
        optimizer.rank = 1
    with pytest.raises(ValueError, match="one length"):
        optimizer.shard([1, 2], [1])


def test_data_parallel_rejects_hessian_free_and_non_optimizer():
    model = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="curvature"):
        optim.DataParallel(optim.HessianFree(model.parameters()))
    with pytest.raises(TypeError, match="wraps an optimizer"):
        optim.DataParallel(model)


@pytest.mark.parametrize("launched_size, expected", [("1", "size 1"), ("2", "pip install mpi4py")])
def test_data_parallel_needs_mpi4py_only_for_several_ranks(launched_size, expected):
    program = (
        "import sys; sys.modules['mpi4py'] = None; import nn, optim\n"
        "print('size', optim.DataParallel(optim.SGD(nn.Linear(1, 1).parameters())).size)"
    )
    environment = os.environ | {"PMI_SIZE": launched_size}
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert expected in (process.stdout + process.stderr).decode()
