"""CasADi, whose expression graph is built before timing starts."""

import casadi
import numpy as np


def build_scalar_step(workload):
    weights = workload.make_weights(lambda w: casadi.SX.sym("w"))
    vector = casadi.vertcat(*[w for layer in weights for neuron in layer for w in neuron])
    loss = workload.compute_loss(weights, casadi.SX, lambda x: casadi.fmax(x, 0))
    function = casadi.Function("step", [vector], [loss, casadi.gradient(loss, vector)])
    values = casadi.DM(np.concatenate([np.ravel(layer) for layer in workload.make_weights(float)]))
    return lambda: function(values)


BUILDERS = {"scalar": build_scalar_step}
