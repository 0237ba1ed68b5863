"""Smoke test of one platform. It starts no subprocess, so it runs under qemu."""

import platform
import sys
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np

import autograd_core as ag
import nn
import optim
from autograd_core.exercises import check, expect


def train_model(epochs: int, **fit_kwargs) -> tuple[nn.Module, list[float]]:
    """Return a model that is trained from a fixed seed, and its loss in each epoch."""
    ag.seed(0)
    model, data = nn.MLP([2, 16, 2]), nn.datasets.moons(128)
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    history = optim.fit(
        model, nn.CrossEntropyLoss(), optimizer, data, epochs=epochs, progress=False, **fit_kwargs
    )
    return model, history["loss"]


def check_training() -> None:
    _, eager_losses = train_model(8, compile=False)
    assert eager_losses[-1] < 0.75 * eager_losses[0], eager_losses
    np.testing.assert_allclose(train_model(8, compile=True)[1], eager_losses, rtol=1e-3)


def check_compiled_threads() -> None:
    rng = np.random.default_rng(0)
    weight, x = rng.normal(size=(256, 256)) / 16, rng.normal(size=(1024, 256))
    expected = x.T @ (1 - np.tanh(x @ weight) ** 2)
    for thread_count in (1, 2):
        ag.set_threads(thread_count)
        compute_gradient = ag.compile(ag.grad(lambda weight, x: ag.tanh(x @ weight).sum()))
        for _ in range(3):  # the first call traces, and the others run the kernels
            np.testing.assert_allclose(compute_gradient(weight, x), expected, atol=1e-8)


def check_files(directory: Path) -> None:
    model, expected_losses = train_model(4, compile=False)
    train_model(2, compile=False, checkpoint=directory / "run.safetensors")
    _, resumed_losses = train_model(4, compile=False, checkpoint=directory / "run.safetensors")
    np.testing.assert_allclose(resumed_losses, expected_losses, rtol=1e-6)

    nn.save(model, directory / "modèle.safetensors")
    restored = nn.MLP([2, 16, 2])
    nn.load(restored, directory / "modèle.safetensors")
    np.testing.assert_array_equal(restored(np.eye(2)).numpy(), model(np.eye(2)).numpy())


def check_diagrams(directory: Path) -> None:
    x = ag.variable(2.0)
    y = x * ag.sin(x)
    for suffix, signature in {"svg": b"<?xml", "png": b"\x89PNG"}.items():
        ag.draw(y).save(directory / f"graph.{suffix}")
        assert (directory / f"graph.{suffix}").read_bytes().startswith(signature), suffix
    ag.explain(y).save(directory / "player.html")
    assert "<svg" in (directory / "player.html").read_text("utf-8")


def check_printing() -> None:
    """On Windows, a piped stdout is cp1252, which has no ∂ or ✓."""
    x = ag.variable(2.0)
    u = ag.sin(x)
    y = u * x
    assert "∂" in ag.derive(y, x).text
    print(ag.derive(y, x))
    with check():
        expect(y, 2 * np.sin(2))


def main() -> None:
    warnings.simplefilter("error")
    print(sys.platform, platform.machine(), "Python", platform.python_version(), end=", ")
    print(*(f"{name} {version(name)}" for name in ("numpy", "llvmlite")), sep=", ", flush=True)
    check_training()
    check_compiled_threads()
    with tempfile.TemporaryDirectory() as directory:
        check_files(Path(directory))
        check_diagrams(Path(directory))
    check_printing()
    print("The smoke test passed.")


if __name__ == "__main__":
    main()
