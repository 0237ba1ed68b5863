"""A run that uses everything that a checkpoint saves. A subprocess imports it too."""

import numpy as np

import autograd_core as ag
import nn
import optim
from optim import schedules, stop

from ..helpers import (
    X,
    Y,
    run_fit,
)


def change_hyperparameters(run):
    """Change a hyperparameter of every type of owner, in the middle of the run."""
    if run.epoch == 2:
        run.optimizer.param_groups[1]["lr"] = 0.02
        run.optimizer.eps, run.batch_size, run.penalty.strength = 1e-4, 25, 0.02
        run.model[2].p, run.model[0].bias.requires_grad = 0.1, False


def train_resumable(checkpoint, callbacks=(), compile=False, epochs=6):
    ag.seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3))
    groups = [{"params": model[:2].parameters()}, {"params": model[3].parameters(), "lr": 0.05}]
    optimizer = optim.Adam(groups, lr=schedules.warmup(schedules.cosine(0.3, 20), 2))
    history = run_fit(
        model,
        optimizer,
        epochs=epochs,
        batch_size=10,
        validation=(X, np.where(X[:, 2] > 0.5, 0, Y)),
        penalty=nn.L2(0.001),
        metrics=[nn.accuracy],
        stop=stop.no_improvement(9) | stop.weights_settled(0),
        callbacks=[change_hyperparameters, *callbacks],
        checkpoint=checkpoint,
        compile=compile,
    )
    return (
        history,
        history.best_epoch,
        model.state_dict(),
        optimizer.state_dict(),
        ag.random.random(),
    )
