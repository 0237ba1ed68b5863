"""Rewrite the tables at the end of numpy.md from the registry: python docs/list_numpy.py."""

from pathlib import Path

import numpy as np
import scipy.special

from autograd_core.core.op import Op
from autograd_core.ops.registry import (
    IMPLEMENTATIONS,
    NON_DIFFERENTIABLE_FUNCTIONS,
    import_lazy_modules,
)

PAGE = Path(__file__).with_name("numpy.md")
MARKER = "<!-- The rest is written by list_numpy.py. -->\n"
NAMESPACES = {
    "numpy": np,
    "numpy.linalg": np.linalg,
    "numpy.lib.stride_tricks": np.lib.stride_tricks,
    "scipy.special": scipy.special,
}


def format_names(namespace, functions):
    ids = set(map(id, functions))
    exports = {
        name: getattr(namespace, name) for name in getattr(namespace, "__all__", dir(namespace))
    }
    return ", ".join(f"`{name}`" for name in sorted(exports) if id(exports[name]) in ids)


def format_tables():
    import_lazy_modules()
    non_differentiable = {
        f for f, op in IMPLEMENTATIONS.items() if isinstance(op, Op) and not any(op.vjps)
    }
    sections = {
        "Differentiable functions": IMPLEMENTATIONS.keys() - non_differentiable,
        "Non-differentiable functions": non_differentiable | NON_DIFFERENTIABLE_FUNCTIONS,
    }
    text = ""
    for heading, functions in sections.items():
        text += f"\n### {heading}\n\n| Module | Functions |\n|---|---|\n"
        for module, namespace in NAMESPACES.items():
            if names := format_names(namespace, functions):
                text += f"| `{module}` | {names} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").split(MARKER)[0] + MARKER + format_tables(), "utf-8")
