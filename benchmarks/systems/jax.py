"""JAX, with the whole step under `jit` and its state donated."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

from .jax_models import apply_mlp, build_model, init_mlp

adam = optax.adam(1e-3)
LOSSES = {
    "cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
    "mse_loss": optax.squared_error,
}


def to_jax_arrays(arrays):
    """Convert NumPy arrays, making images channels-last."""
    return [jnp.asarray(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x) for x in arrays]


def apply_adam(parameters, optimizer_state, gradients):
    updates, optimizer_state = adam.update(gradients, optimizer_state)
    return optax.apply_updates(parameters, updates), optimizer_state


def make_training_update(workload):
    """Return the initial state, and a function `(state, batch) -> (next state, loss)`."""
    parameters, statistics, forward = build_model(workload)

    def compute_loss(parameters, statistics, x, y):
        output, statistics = forward(parameters, statistics, x, True)
        return LOSSES[workload.loss_name](output, y).mean(), statistics

    def update_state(state, batch):
        parameters, optimizer_state, statistics = state
        loss_and_grad = jax.value_and_grad(compute_loss, has_aux=True)
        (loss, statistics), gradients = loss_and_grad(parameters, statistics, *batch)
        return (*apply_adam(parameters, optimizer_state, gradients), statistics), loss

    return (parameters, adam.init(parameters), statistics), update_state


def make_stateful_step(state, update_state, batch):
    update_state = jax.jit(update_state, donate_argnums=0)

    def run_step():
        nonlocal state
        state, loss = update_state(state, batch)
        return loss.item()

    return run_step


def build_training_step(workload):
    return make_stateful_step(*make_training_update(workload), to_jax_arrays(workload.make_data()))


def build_epoch(workload):
    """Time one `lax.scan` over the batches. Shuffling and stacking them is not timed."""
    state, update_state = make_training_update(workload.network)
    batches = [
        jnp.asarray(x.reshape(workload.steps_per_call, -1, *x.shape[1:]))
        for x in workload.make_data()
    ]

    def run_epoch(state, batches):
        state, losses = jax.lax.scan(update_state, state, batches)
        return state, losses.mean()

    return make_stateful_step(state, run_epoch, batches)


def build_inference(workload):
    parameters, statistics, forward = build_model(workload)

    @jax.jit
    def compute_output(parameters, statistics, x):
        output, _ = forward(parameters, statistics, x, False)
        return output

    x, _ = to_jax_arrays(workload.make_data())
    return lambda: compute_output(parameters, statistics, x).block_until_ready()


def build_gan_step(workload):
    apply_network = partial(apply_mlp, activation=jax.nn.leaky_relu)

    def compute_discriminator_loss(discriminator, real, fake):
        real_loss = jax.nn.softplus(-apply_network(discriminator, real)).mean()
        return real_loss + jax.nn.softplus(apply_network(discriminator, fake)).mean()

    def compute_generator_loss(generator, discriminator, noise):
        fake = apply_network(generator, noise)
        return jax.nn.softplus(-apply_network(discriminator, fake)).mean()

    def update_state(state, batch):
        (generator, generator_moments), (discriminator, discriminator_moments) = state
        real, noise = batch
        fake = apply_network(generator, noise)
        gradients = jax.grad(compute_discriminator_loss)(discriminator, real, fake)
        discriminator, discriminator_moments = apply_adam(
            discriminator, discriminator_moments, gradients
        )
        loss, gradients = jax.value_and_grad(compute_generator_loss)(
            generator, discriminator, noise
        )
        generator_state = apply_adam(generator, generator_moments, gradients)
        return [generator_state, (discriminator, discriminator_moments)], loss

    state = [(layers, adam.init(layers)) for layers in map(init_mlp, workload.widths)]
    return make_stateful_step(state, update_state, to_jax_arrays(workload.make_data()))


def build_hvp(workload):
    @jax.jit
    def compute_hvp(weights, vector, x, y):
        gradient = jax.grad(lambda weights: workload.compute_loss(jnp, weights, x, y))
        _, tangent = jax.jvp(gradient, (weights,), (vector,))
        return tangent

    data = jax.tree.map(jnp.asarray, workload.make_data())
    return lambda: jax.block_until_ready(compute_hvp(*data))


def build_function_gradient(workload):
    jax.config.update("jax_enable_x64", True)
    gradient = jax.jit(jax.grad(workload.make_objective(jnp)))
    x = jnp.asarray(workload.make_data())
    return lambda: gradient(x).block_until_ready()


BUILDERS = {
    "training": build_training_step,
    "epoch": build_epoch,
    "inference": build_inference,
    "gan": build_gan_step,
    "hvp": build_hvp,
    "function": build_function_gradient,
}
