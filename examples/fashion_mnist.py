"""Train one of five classic models on Fashion-MNIST, and compare it with its published accuracy.

The hyperparameters were chosen with --validate, which holds out 10,000 training images and never
uses the test set. Without it, the model trains on all 60,000, and is tested once at the end.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import autograd_core as ag
import nn
import optim

BATCH_SIZE = 128


class Recipe(NamedTuple):
    build_model: Callable[[], nn.Module]
    loss: nn.Module
    make_optimizer: Callable[..., optim.Optimizer]
    lr: float  # the initial value of a cosine schedule that ends at 0
    epochs: int
    published_accuracy: float
    penalty: nn.L2 | None = None


def build_mlp(*hidden_sizes, dropout=0.0):
    return nn.Sequential(nn.Flatten(), nn.MLP([784, *hidden_sizes, 10], dropout=dropout))


def build_cnn():
    def build_stage(in_channels, out_channels):
        # Pooling comes first, so that the layers after it have a quarter of the work.
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        return convolution, nn.MaxPool2d(2), nn.BatchNorm2d(out_channels), nn.ReLU()

    return nn.Sequential(
        *build_stage(1, 16),
        *build_stage(16, 32),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.MLP([32 * 7 * 7, 128, 10], dropout=0.25),
    )


def make_nesterov_sgd(parameters, lr):
    return optim.SGD(parameters, lr, momentum=0.9, nesterov=True)


RECIPES = {
    "svm": Recipe(build_mlp, nn.HingeLoss(), optim.Adam, 1e-3, 20, 0.836, nn.L2(1e-4)),
    "logistic": Recipe(build_mlp, nn.CrossEntropyLoss(), optim.Adam, 1e-3, 20, 0.842, nn.L2(1e-4)),
    "mlp": Recipe(partial(build_mlp, 100), nn.CrossEntropyLoss(), optim.Adam, 1e-3, 15, 0.871),
    "deep-mlp": Recipe(
        partial(build_mlp, 256, 128, 100, dropout=0.4),
        nn.CrossEntropyLoss(),
        make_nesterov_sgd,
        0.03,
        30,
        0.8833,
    ),
    "cnn": Recipe(build_cnn, nn.CrossEntropyLoss(), optim.Adam, 3e-3, 16, 0.916),
}


def compute_accuracy(model, images, labels):
    with ag.no_grad():
        logits = [model(x).numpy() for x in nn.data.batches(images, batch_size=500, shuffle=False)]
    return nn.accuracy(np.concatenate(logits), labels)


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument(
        "--root", help="a directory with the IDX files; by default they are downloaded"
    )
    parser.add_argument(
        "--validate", action="store_true", help="evaluate on held-out training images"
    )
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", help="a file to save to after each epoch, and resume from")
    return parser


def main():
    parser = make_parser()
    args = parser.parse_args()
    recipe = RECIPES[args.model]
    epochs = args.epochs or recipe.epochs

    ag.seed(args.seed)
    try:
        training, held_out = nn.datasets.fashion_mnist(args.root)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    if args.validate:
        training, held_out = nn.data.split(*training, fraction=1 / 6, stratify=True)
    training_images, _ = training
    # The convolutions share their weights between pixels, so all pixels get one scale.
    standardize = nn.data.Standardizer(training_images, axis=None if args.model == "cnn" else 0)
    training, held_out = [(standardize(x)[:, None], y) for x, y in (training, held_out)]

    model = recipe.build_model()
    step_count = epochs * math.ceil(len(training_images) / BATCH_SIZE)
    schedule = optim.schedules.cosine(args.lr or recipe.lr, step_count)
    start, cpu_start = time.perf_counter(), time.process_time()
    optim.fit(
        model,
        recipe.loss,
        recipe.make_optimizer(model.parameters(), lr=schedule),
        training,
        epochs=epochs,
        batch_size=BATCH_SIZE,
        penalty=recipe.penalty,
        checkpoint=args.checkpoint,
    )
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start

    accuracy = compute_accuracy(model.eval(), *held_out)
    print(f"{'Validation' if args.validate else 'Test'} accuracy: {accuracy:.4f}")
    print(f"Published test accuracy: {recipe.published_accuracy}")
    print(f"Training time: {seconds:.1f} s, and {cpu_seconds:.1f} s of CPU time")


if __name__ == "__main__":
    main()
