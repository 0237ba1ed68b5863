"""HIPS autograd."""

import autograd
import autograd.numpy as anp


def build_function_gradient(workload):
    gradient, x = autograd.grad(workload.make_objective(anp)), workload.make_data()
    return lambda: gradient(x)


BUILDERS = {"function": build_function_gradient}
