"""Train a classifier of handwritten digits, with a compiled step, and draw its graph."""

import argparse
import time

import numpy as np
from sklearn.datasets import load_digits
from tqdm import tqdm

import autograd_core as ag
import nn
import optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--eager", action="store_true", help="do not compile the step")
parser.add_argument("--picture", default="digits_graph.svg", help=".svg, .png, .pdf or .dot")
args = parser.parse_args()

ag.seed(0)
pixels, digits = load_digits(return_X_y=True)  # 1,797 images of 8 by 8 pixels, from 0 to 16
pixels = (pixels / 16).astype(np.float32)
# 389 test images leave 22 training batches of 64.
test_indices, train_indices = np.split(ag.random.permutation(len(digits)), [389])

model = nn.MLP([64, 128, 10])
optimizer = optim.Adam(model.parameters(), lr=3e-3)


def train_step(images, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss


if not args.eager:
    train_step = ag.compile(train_step)

start = time.perf_counter()
with tqdm(range(args.epochs), unit="epoch") as epochs:
    for _ in epochs:
        batches = ag.random.permutation(train_indices).reshape(-1, 64)
        losses = [train_step(pixels[batch], digits[batch]).item() for batch in batches]
        epochs.set_postfix(loss=f"{np.mean(losses):.4f}", refresh=False)
seconds = time.perf_counter() - start

accuracy = nn.accuracy(model(pixels[test_indices]), digits[test_indices])
print(f"Test accuracy: {accuracy:.1%} on {len(test_indices)} images")
step_count = args.epochs * len(train_indices) // 64
print(f"Training time: {seconds:.2f} s for {step_count} steps, including compilation")
if not args.eager:
    print(f"Compiled step: {train_step.report()}")

# The graph of one test image, with the values and gradients that are small enough to show.
image, label = pixels[test_indices[:1]], digits[test_indices[:1]]
model.zero_grad()
loss = nn.functional.cross_entropy(model(image), label)
loss.backward(retain_graph=True)
ag.draw(loss).save(args.picture)
print(f"Graph written to {args.picture}")
