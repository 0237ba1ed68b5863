"""The README's chart of compiled speedups."""

import matplotlib.pyplot as plt

BASELINE_LABELS = {
    "pytorch": "PyTorch",
    "jax": "JAX",
    "casadi": "CasADi",
    "inductor": "torch.compile",
}


def save_chart(results, path):
    """Save a bar chart of `results`, which maps a workload's name to its `Result`."""
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7, 0.24 * len(results) + 0.9), layout="constrained")
    speedups = [result.speedup for result in results.values()]
    bars = axes.barh(list(results), speedups, height=0.7, color="#1f6fb2")
    labels = [
        f"{result.speedup:.1f}× {BASELINE_LABELS[result.baseline]}" for result in results.values()
    ]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="#e2832a", linewidth=1.5)
    axes.set(xlim=(0, 1.25 * max(speedups)), ylim=(len(speedups) - 0.4, -0.6))
    axes.set_xlabel("Speed with ag.compile, where the fastest baseline (orange) is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
