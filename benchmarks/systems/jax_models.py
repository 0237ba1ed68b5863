"""The workloads' models in JAX.

Each builder returns the parameters, the running statistics, and a function
`(parameters, statistics, x, is_training) -> (output, new statistics)`. Images are channels-last,
XLA's fastest layout.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..wide import Attention, Autoencoder, LanguageModel, ResNet
from ..workloads import Cnn, Mlp, Recurrent

rng = np.random.default_rng(0)


def init_weight(*shape):
    return jnp.asarray(rng.uniform(-1, 1, shape) / np.prod(shape[:-1]) ** 0.5, jnp.float32)


def init_mlp(widths):
    return [
        (init_weight(fan_in, fan_out), jnp.zeros(fan_out)) for fan_in, fan_out in pairwise(widths)
    ]


def apply_mlp(layers, x, activation=jax.nn.relu):
    *hidden_layers, (output_weight, output_bias) = layers
    for weight, bias in hidden_layers:
        x = activation(x @ weight + bias)
    return x @ output_weight + output_bias


def make_stateless_model(parameters, forward):
    return (
        parameters,
        (),
        lambda parameters, statistics, x, is_training: (forward(parameters, x), ()),
    )


def apply_conv(x, weight, stride=1):
    padding = [(len(weight) // 2,) * 2] * 2
    layouts = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, weight, (stride, stride), padding, dimension_numbers=layouts)


def build_mlp(workload):
    activation = {"tanh": jax.nn.tanh, "relu": jax.nn.relu}[workload.activation]
    return make_stateless_model(
        init_mlp(workload.widths), partial(apply_mlp, activation=activation)
    )


def build_autoencoder(workload):
    def forward(layers, x):
        return jax.nn.sigmoid(apply_mlp(layers, x))

    return make_stateless_model(init_mlp(workload.widths), forward)


def build_cnn(workload):
    size, channels = workload.kernel_size, (1, *workload.channels)
    conv_layers = [
        (init_weight(size, size, in_channels, out_channels), jnp.zeros(out_channels))
        for in_channels, out_channels in pairwise(channels)
    ]

    def forward(parameters, x):
        conv_layers, head = parameters
        for weight, bias in conv_layers:
            x = jax.nn.relu(apply_conv(x, weight) + bias)
            half = x.shape[1] // 2  # pooling by a reshape is faster than reduce_window
            x = x[:, : 2 * half, : 2 * half].reshape(len(x), half, 2, half, 2, -1).max((2, 4))
        return apply_mlp(head, x.reshape(len(x), -1))

    head = init_mlp([channels[-1] * (workload.image_size // 4) ** 2, 10])
    return make_stateless_model((conv_layers, head), forward)


def init_rnn(cell_type, input_size, hidden_size):
    gate_width = {"LSTM": 4, "GRU": 3}[cell_type] * hidden_size
    return init_mlp([input_size, gate_width]), init_mlp([hidden_size, gate_width])


def apply_rnn(cell_type, layers, x):
    """Return the hidden state after each step. The inputs of all steps are projected at once."""
    input_layer, hidden_layer = layers

    def run_lstm_step(state, input_gates):
        h, c = state
        i, f, g, o = jnp.split(input_gates + apply_mlp(hidden_layer, h), 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    def run_gru_step(h, input_gates):
        input_reset, input_update, input_new = jnp.split(input_gates, 3, 1)
        hidden_reset, hidden_update, hidden_new = jnp.split(apply_mlp(hidden_layer, h), 3, 1)
        candidate = jnp.tanh(input_new + jax.nn.sigmoid(input_reset + hidden_reset) * hidden_new)
        h = candidate + jax.nn.sigmoid(input_update + hidden_update) * (h - candidate)
        return h, h

    [(hidden_weight, _)] = hidden_layer
    zeros = jnp.zeros((x.shape[1], len(hidden_weight)))
    cell, state = (run_lstm_step, (zeros, zeros)) if cell_type == "LSTM" else (run_gru_step, zeros)
    _, outputs = lax.scan(cell, state, apply_mlp(input_layer, x))
    return outputs


def build_recurrent(workload):
    def forward(parameters, x):
        rnn, head = parameters
        return apply_mlp(head, apply_rnn(workload.cell_type, rnn, x)[-1])

    rnn = init_rnn(workload.cell_type, workload.input_size, workload.hidden_size)
    return make_stateless_model((rnn, init_mlp([workload.hidden_size, 10])), forward)


def build_language_model(workload):
    def forward(parameters, tokens):
        embedding, rnn, head = parameters
        logits = apply_mlp(head, apply_rnn("GRU", rnn, embedding[tokens]))
        return logits.reshape(-1, workload.vocabulary_size)

    rnn = init_rnn("GRU", workload.embedding_size, workload.hidden_size)
    head = init_mlp([workload.hidden_size, workload.vocabulary_size])
    embedding = init_weight(workload.vocabulary_size, workload.embedding_size)
    return make_stateless_model((embedding, rnn, head), forward)


def init_resnet(workload):
    layers, statistics = {}, {}

    def add_conv_norm(name, kernel_size, in_channels, out_channels):
        weight = init_weight(kernel_size, kernel_size, in_channels, out_channels)
        layers[name] = weight, jnp.ones(out_channels), jnp.zeros(out_channels)
        statistics[name] = jnp.zeros(out_channels), jnp.ones(out_channels)

    add_conv_norm("stem", 3, 3, workload.channels[0])
    for index, (in_channels, out_channels, _) in enumerate(workload.block_specs):
        add_conv_norm(f"first{index}", 3, in_channels, out_channels)
        add_conv_norm(f"second{index}", 3, out_channels, out_channels)
        if in_channels != out_channels:
            add_conv_norm(f"skip{index}", 1, in_channels, out_channels)
    layers["head"] = init_mlp([workload.channels[-1], 10])
    return layers, statistics


def build_resnet(workload):
    def forward(layers, statistics, x, is_training):
        new_statistics = {}

        def apply_conv_norm(name, x, stride=1):
            weight, scale, shift = layers[name]
            mean, variance = running_mean, running_variance = statistics[name]
            x = apply_conv(x, weight, stride)
            if is_training:
                mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            new_statistics[name] = (
                0.9 * running_mean + 0.1 * mean,
                0.9 * running_variance + 0.1 * variance,
            )
            return (x - mean) * (scale * lax.rsqrt(variance + 1e-5)) + shift

        x = jax.nn.relu(apply_conv_norm("stem", x))
        for index, (in_channels, out_channels, stride) in enumerate(workload.block_specs):
            hidden = jax.nn.relu(apply_conv_norm(f"first{index}", x, stride))
            residual = apply_conv_norm(f"second{index}", hidden)
            if in_channels != out_channels:
                x = apply_conv_norm(f"skip{index}", x, stride)
            x = jax.nn.relu(residual + x)
        return apply_mlp(layers["head"], x.mean((1, 2))), new_statistics

    return *init_resnet(workload), forward


def apply_layer_norm(layer, x):
    scale, shift = layer
    return jax.nn.standardize(x) * scale + shift


def build_attention(workload):
    width, gelu = workload.width, partial(jax.nn.gelu, approximate=False)

    def forward(parameters, x):
        (attention_norm, mlp_norm), qkv_projection, output_projection, feed_forward = parameters
        qkv = apply_mlp(qkv_projection, apply_layer_norm(attention_norm, x))
        qkv = qkv.reshape(*x.shape[:2], 3, workload.head_count, -1)
        context = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2))
        x = x + apply_mlp(output_projection, context.reshape(x.shape))
        return x + apply_mlp(feed_forward, apply_layer_norm(mlp_norm, x), gelu)

    norms = [(jnp.ones(width), jnp.zeros(width)) for _ in range(2)]
    layers = map(init_mlp, ([width, 3 * width], [width, width], [width, 4 * width, width]))
    return make_stateless_model((norms, *layers), forward)


MODEL_BUILDERS = {
    Mlp: build_mlp,
    Autoencoder: build_autoencoder,
    Cnn: build_cnn,
    Recurrent: build_recurrent,
    LanguageModel: build_language_model,
    ResNet: build_resnet,
    Attention: build_attention,
}


def build_model(workload):
    return MODEL_BUILDERS[type(workload)](workload)
