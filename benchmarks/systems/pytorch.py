"""Eager PyTorch."""

from functools import partial

import torch

torch.manual_seed(0)
make_adam = partial(torch.optim.Adam, fused=True)


def build_model_and_data(workload):
    """Return the model, inputs and targets. Images are channels-last, oneDNN's fastest layout."""
    model, (x, y) = workload.build_model(torch.nn), map(torch.from_numpy, workload.make_data())
    if x.ndim == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.to(memory_format=torch.channels_last)
    return model, x, y


def build_training_step(workload):
    model, x, y = build_model_and_data(workload)
    optimizer = make_adam(model.parameters())
    loss_function = getattr(torch.nn.functional, workload.loss_name)

    def run_step():
        optimizer.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return run_step


def build_inference(workload):
    model, x, _ = build_model_and_data(workload)
    return partial(torch.inference_mode()(model.eval()), x)


def build_gan_step(workload):
    step = workload.make_step(torch.nn, make_adam)
    data = list(map(torch.from_numpy, workload.make_data()))
    return lambda: step(*data).item()


def build_hvp(workload):
    weights, vector, *batch = workload.make_data()
    weights = [torch.from_numpy(weight).requires_grad_() for weight in weights]
    vector, batch = list(map(torch.from_numpy, vector)), list(map(torch.from_numpy, batch))

    def compute_hvp():
        loss = workload.compute_loss(torch, weights, *batch)
        gradients = torch.autograd.grad(loss, weights, create_graph=True)
        return torch.autograd.grad(gradients, weights, vector)

    return compute_hvp


def build_function_gradient(workload):
    objective = workload.make_objective(torch)
    x = torch.from_numpy(workload.make_data()).requires_grad_()
    return lambda: torch.autograd.grad(objective(x), x)


def build_chain(workload):
    return workload.make_benchmark(torch.tensor(1.0, dtype=torch.float64, requires_grad=True))


BUILDERS = {
    "training": build_training_step,
    "inference": build_inference,
    "gan": build_gan_step,
    "hvp": build_hvp,
    "function": build_function_gradient,
    "chain": build_chain,
}
