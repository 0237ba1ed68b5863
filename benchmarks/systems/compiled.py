"""This library with `ag.compile`."""

from functools import partial

import autograd_core as ag
import nn
import optim

from ..timing import TrainingLoop
from . import eager


def build_epoch(workload):
    """Time `optim.fit`, including its shuffling and bookkeeping."""
    model, data = workload.network.build_model(nn), workload.make_data()
    fit = partial(
        optim.fit,
        model,
        nn.CrossEntropyLoss(),
        optim.Adam(model.parameters()),
        data,
        epochs=10**9,
        batch_size=workload.network.batch_size,
        compile=True,
        progress=False,
    )
    return TrainingLoop(lambda callback: fit(callbacks=[callback]))


BUILDERS = {
    task: partial(builder, transform=ag.compile)
    for task, builder in eager.COMPILABLE_BUILDERS.items()
} | {"epoch": build_epoch}
