"""Generate the manual's diagrams and plots: `python examples/diagrams.py [output_directory]`."""

import shutil
import sys
from pathlib import Path

import numpy as np

import autograd_core as ag
import nn
import optim


def draw_first_graph():
    x = ag.variable(1.0)
    y = ag.exp(x**2 + 3 * x)
    y.backward()
    return ag.draw(y)


def draw_neuron():
    x1, x2 = ag.variable(2.0), ag.variable(0.5)
    w1, w2, b = ag.variable(-1.5), ag.variable(1.0), ag.variable(3.0)
    y = ag.tanh(w1 * x1 + w2 * x2 + b)
    y.backward()
    return ag.draw(y)


def draw_second_derivative():
    x = ag.variable(1.0)
    y = ag.exp(x**2 + 3 * x)
    (dy_dx,) = ag.gradients(y, [x], create_graph=True)
    dy_dx.backward()
    return ag.draw(dy_dx)


def draw_mlp():
    model = nn.MLP([2, 3, 2])
    x, labels = np.array([[1.0, 2.0], [-1.0, 0.5]]), np.array([0, 1])
    loss = nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    return ag.draw(loss)


def draw_cnn():
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(400, 10)),
    )
    images, labels = ag.random.random((32, 1, 28, 28)), np.arange(32) % 10
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward(retain_graph=True)
    return ag.draw(loss)


def draw_lstm():
    """Draw an LSTM that is written from its equations, over 20 steps."""
    forget, write, propose, read = (nn.Linear(12, 8) for _ in range(4))
    h0, c0 = ag.variable(np.zeros(8)), ag.variable(np.zeros(8))
    h, c = h0, c0
    for x in ag.random.normal(size=(20, 4)):
        z = ag.concatenate([x, h])
        f, i, o = forget(z).sigmoid(), write(z).sigmoid(), read(z).sigmoid()
        g = propose(z).tanh()
        c = f * c + i * g
        h = o * c.tanh()
    loss = h.sum()
    loss.backward()
    return ag.draw(loss)


def draw_name_scopes():
    x, W1, W2 = np.ones((2, 4)), ag.variable(np.eye(4)), ag.variable(np.eye(4))
    with ag.name_scope("encoder"):
        with ag.name_scope("first"):
            h = ag.tanh(x @ W1 + 1)
        with ag.name_scope("second"):
            code = ag.tanh(h @ W2 + 1)
    return ag.draw(code, depth=1)


def draw_kernels():
    gradient = ag.compile(ag.grad(lambda w, x, y: ((ag.tanh(x @ w) - y) ** 2).mean()))
    gradient(*(ag.random.normal(size=shape) for shape in [(30, 10), (500, 30), (500, 10)]))
    return gradient.draw()


def draw_plots():
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
    x = ag.random.uniform(-1, 1, (200, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    nn.plot.decision_regions(train_model(nn.MLP([2, 16, 2]), x, y), x, y, ax=axes[0, 0])

    (x, y), _ = nn.datasets.digits()
    x = x.reshape(len(x), -1) / x.max()
    nn.plot.weights(train_model(nn.MLP([64, 16, 10]), x, y), ax=axes[0, 1])

    def compute_valley_loss(w):
        return w[0] ** 2 / 10 + 2 * w[1] ** 2

    optimizer_factories = {
        "plain": lambda p: optim.SGD(p, lr=0.45),
        "momentum": lambda p: optim.SGD(p, lr=0.1, momentum=0.8),
        "Adam": lambda p: optim.Adam(p, lr=0.3),
    }
    paths = {
        name: nn.plot.descend(compute_valley_loss, [-4, 1], make_optimizer, 40)
        for name, make_optimizer in optimizer_factories.items()
    }
    nn.plot.loss_surface(compute_valley_loss, paths, ax=axes[1, 0])

    deep_model = nn.MLP([64, *[32] * 9, 10])
    nn.functional.cross_entropy(deep_model(x), y).backward()
    nn.plot.gradient_flow(deep_model, ax=axes[1, 1])
    return figure


def train_model(model, x, y):
    optimizer = optim.Adam(model.parameters(), lr=0.02, weight_decay=1e-3)
    optim.fit(
        model, nn.CrossEntropyLoss(), optimizer, (x, y), epochs=200, batch_size=None, progress=False
    )
    return model


def save_player_screenshot(path):
    """Save a screenshot of `ag.explain`. This needs Playwright and Chromium."""
    from playwright.sync_api import sync_playwright

    x = ag.variable(1.0)
    y = ag.exp(x**2 + 3 * x)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 820, "height": 480}, offline=True)
        page.set_content(ag.explain(y).html)
        page.keyboard.press("End")
        page.keyboard.press("ArrowLeft")
        page.screenshot(path=path)


DIAGRAMS = {
    "first_graph.svg": draw_first_graph,
    "neuron.svg": draw_neuron,
    "second_derivative.svg": draw_second_derivative,
    "mlp.svg": draw_mlp,
    "cnn.svg": draw_cnn,
    "lstm.svg": draw_lstm,
    "name_scopes.svg": draw_name_scopes,
    "kernels.svg": draw_kernels,
}


def main():
    default_directory = Path(__file__).parent.parent / "docs" / "images"
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else default_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, draw_diagram in DIAGRAMS.items():
        ag.seed(0)
        draw_diagram().save(output_directory / file_name)
    draw_plots().savefig(output_directory / "plots.png", dpi=80)
    save_player_screenshot(output_directory / "player.png")


if __name__ == "__main__":
    main()
