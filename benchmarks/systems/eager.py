"""This library without `ag.compile`, which `compiled.py` passes to the builders as `transform`."""

import numpy as np

import autograd_core as ag
import nn
import optim

ag.seed(0)


def keep_eager(function):
    return function


def make_training_step(workload, model, optimizer):
    loss_function = getattr(nn.functional, workload.loss_name)

    def run_step(x, y):
        optimizer.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return run_step


def build_training_step(workload, transform=keep_eager):
    model, (x, y) = workload.build_model(nn), workload.make_data()
    step = transform(make_training_step(workload, model, optim.Adam(model.parameters())))
    return lambda: step(x, y).item()


def build_inference(workload, transform=keep_eager):
    predict = transform(ag.no_grad()(workload.build_model(nn).eval()))
    x, _ = workload.make_data()
    return lambda: predict(x)


def build_gan_step(workload, transform=keep_eager):
    step, data = transform(workload.make_step(nn, optim.Adam)), workload.make_data()
    return lambda: step(*data).item()


def build_hvp(workload, transform=keep_eager):
    @transform
    def compute_hvp(weights, vector, x, y):
        return ag.hvp(lambda weights: workload.compute_loss(np, weights, x, y), weights, vector)

    data = workload.make_data()
    return lambda: compute_hvp(*data)


def build_scalar_step(workload, transform=keep_eager):
    weights = workload.make_weights(ag.variable)
    flat_weights = [w for layer in weights for neuron in layer for w in neuron]

    def run_step():
        for w in flat_weights:
            w.grad = None
        workload.compute_loss(weights, ag.Tensor, ag.Tensor.relu).backward()

    return transform(run_step)


def build_function_gradient(workload, transform=keep_eager):
    gradient, x = transform(ag.grad(workload.make_objective(np))), workload.make_data()
    return lambda: gradient(x)


def build_chain(workload):
    return workload.make_benchmark(ag.variable(1.0))


COMPILABLE_BUILDERS = {
    "training": build_training_step,
    "inference": build_inference,
    "gan": build_gan_step,
    "hvp": build_hvp,
    "scalar": build_scalar_step,
    "function": build_function_gradient,
}
BUILDERS = COMPILABLE_BUILDERS | {"chain": build_chain}
