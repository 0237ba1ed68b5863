"""A wider range of models. Each is written once for `nn` and `torch.nn`; JAX has its own."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


def sample_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def build_mlp(nn, widths, activation_class):
    layers = []
    for in_features, out_features in pairwise(widths):
        layers += [nn.Linear(in_features, out_features), activation_class()]
    return nn.Sequential(*layers[:-1])


@dataclass
class Autoencoder:
    """A training step on the squared error of a reconstruction."""

    widths: list[int]
    batch_size: int
    task, loss_name = "training", "mse_loss"

    def build_model(self, nn):
        return nn.Sequential(build_mlp(nn, self.widths, nn.ReLU), nn.Sigmoid())

    def make_data(self):
        x = np.random.default_rng(0).random((self.batch_size, self.widths[0]), np.float32)
        return x, x


@dataclass
class Gan:
    """One step of the discriminator, and then one of the generator."""

    noise_size: int
    hidden_size: int
    feature_count: int
    batch_size: int
    task = "gan"

    @property
    def widths(self):
        """The layer widths of the generator and of the discriminator."""
        hidden = self.hidden_size, self.hidden_size
        return [self.noise_size, *hidden, self.feature_count], [self.feature_count, *hidden, 1]

    def make_data(self):
        real = sample_normal(0, self.batch_size, self.feature_count)
        return real, sample_normal(1, self.batch_size, self.noise_size)

    def make_step(self, nn, make_optimizer):
        """Return the step function. `make_optimizer` receives the parameters of one network."""
        generator, discriminator = (build_mlp(nn, widths, nn.LeakyReLU) for widths in self.widths)
        generator_optimizer = make_optimizer(generator.parameters())
        discriminator_optimizer = make_optimizer(discriminator.parameters())
        softplus = nn.Softplus()

        def run_step(real, noise):
            fake = generator(noise)
            discriminator_optimizer.zero_grad()
            (
                softplus(-discriminator(real)).mean()
                + softplus(discriminator(fake.detach())).mean()
            ).backward()
            discriminator_optimizer.step()
            generator_optimizer.zero_grad()
            loss = softplus(-discriminator(fake)).mean()
            loss.backward()
            generator_optimizer.step()
            return loss

        return run_step


@dataclass
class ResNet:
    """Residual blocks with batch norm. Each block after the first halves the image size."""

    image_size: int
    channels: tuple[int, ...]
    batch_size: int
    task: str = "training"
    loss_name = "cross_entropy"

    @property
    def block_specs(self):
        """The input channels, output channels and stride of each block."""
        return [
            (in_channels, out_channels, 1 if in_channels == out_channels else 2)
            for in_channels, out_channels in pairwise(self.channels[:1] + self.channels)
        ]

    def build_model(self, nn):
        def build_conv_norm(in_channels, out_channels, kernel_size, stride):
            padding = kernel_size // 2
            conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
            return conv, nn.BatchNorm2d(out_channels)

        class ResidualBlock(nn.Module):
            def __init__(self, in_channels, out_channels, stride):
                super().__init__()
                self.body = nn.Sequential(
                    *build_conv_norm(in_channels, out_channels, 3, stride),
                    nn.ReLU(),
                    *build_conv_norm(out_channels, out_channels, 3, 1),
                )
                self.skip = None
                if in_channels != out_channels:
                    self.skip = nn.Sequential(
                        *build_conv_norm(in_channels, out_channels, 1, stride)
                    )

            def forward(self, x):
                return (self.body(x) + (x if self.skip is None else self.skip(x))).relu()

        return nn.Sequential(
            *(*build_conv_norm(3, self.channels[0], 3, 1), nn.ReLU()),
            *[ResidualBlock(*spec) for spec in self.block_specs],
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(self.channels[-1], 10)),
        )

    def make_data(self):
        labels = np.random.default_rng(0).integers(10, size=self.batch_size)
        return sample_normal(0, self.batch_size, 3, self.image_size, self.image_size), labels


@dataclass
class LanguageModel:
    """A training step of a GRU that predicts each next token."""

    vocabulary_size: int
    embedding_size: int
    hidden_size: int
    sequence_length: int
    batch_size: int
    task, loss_name = "training", "cross_entropy"

    def build_model(self, nn):
        class Model(nn.Module):
            def forward(self, tokens):
                logits = self.head(self.rnn(self.embedding(tokens))[0])
                return logits.reshape(-1, logits.shape[-1])

        model = Model()
        model.embedding = nn.Embedding(self.vocabulary_size, self.embedding_size)
        model.rnn = nn.GRU(self.embedding_size, self.hidden_size)
        model.head = nn.Linear(self.hidden_size, self.vocabulary_size)
        return model

    def make_data(self):
        shape = self.sequence_length + 1, self.batch_size
        tokens = np.random.default_rng(0).integers(self.vocabulary_size, size=shape)
        return tokens[:-1], tokens[1:].ravel()


@dataclass
class Attention:
    """A training step of one pre-norm transformer block: attention, then a GELU MLP."""

    width: int
    head_count: int
    sequence_length: int
    batch_size: int
    task, loss_name = "training", "mse_loss"

    def build_model(self, nn):
        head_count, width = self.head_count, self.width

        def compute_attention(q, k, v):
            return (q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5).softmax(-1) @ v

        # PyTorch uses its own kernel.
        apply_attention = getattr(nn.functional, "scaled_dot_product_attention", compute_attention)

        class TransformerBlock(nn.Module):
            def forward(self, x):
                qkv = self.qkv_projection(self.norm(x)).reshape(*x.shape[:2], 3, head_count, -1)
                context = apply_attention(*[qkv[:, :, i].swapaxes(1, 2) for i in range(3)])
                x = x + self.output_projection(context.swapaxes(1, 2).reshape(x.shape))
                return x + self.feed_forward(x)

        block = TransformerBlock()
        block.norm, block.qkv_projection = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        block.output_projection = nn.Linear(width, width)
        block.feed_forward = nn.Sequential(
            nn.LayerNorm(width), build_mlp(nn, [width, 4 * width, width], nn.GELU)
        )
        return block

    def make_data(self):
        shape = self.batch_size, self.sequence_length, self.width
        return sample_normal(0, *shape), sample_normal(1, *shape)


@dataclass
class HessianVectorProduct:
    """The Hessian of a tanh network's squared error in its weights, times a vector."""

    widths: list[int]
    batch_size: int
    task = "hvp"

    def make_data(self):
        """Return the weights, the vector, the inputs and the targets."""
        shapes = list(pairwise(self.widths))
        weights, vector = (
            [sample_normal(seed, fan_in, fan_out) / fan_in**0.5 for fan_in, fan_out in shapes]
            for seed in (0, 1)
        )
        x = sample_normal(2, self.batch_size, self.widths[0])
        y = sample_normal(2, self.batch_size, self.widths[-1])
        return weights, vector, x, y

    @staticmethod
    def compute_loss(xp, weights, x, y):
        for weight in weights[:-1]:
            x = xp.tanh(x @ weight)
        return ((x @ weights[-1] - y) ** 2).mean()
