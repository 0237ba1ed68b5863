"""`torch.compile`, which needs a C++ compiler."""

import torch


def build_function_gradient(workload):
    gradient = torch.compile(torch.func.grad(workload.make_objective(torch)))
    x = torch.from_numpy(workload.make_data())
    return lambda: gradient(x)


BUILDERS = {"function": build_function_gradient}
