"""A diagram as DOT source, and its rendering by Graphviz."""

from __future__ import annotations

import os
import shutil
import sys
from functools import cache
from pathlib import Path

FORMATS = ("svg", "png", "pdf", "dot")


class Diagram:
    """A diagram that displays in a notebook.

    Attributes:
        source: Its text in Graphviz's DOT language.
    """

    def __init__(self, source: str) -> None:
        self.source = source

    def render(self, format: str = "svg") -> bytes:
        """Return the contents of an image file.

        Args:
            format: "svg", "png", "pdf" or "dot".

        Raises:
            ValueError: If `format` is none of those.
            RuntimeError: If Graphviz is needed, and neither pygraphviz nor `dot` is available.
        """
        if format not in FORMATS:
            raise ValueError(f"the format must be .svg, .png, .pdf or .dot, not {format!r}")
        if format == "dot":
            return self.source.encode()
        try:
            import pygraphviz  # its wheels bundle Graphviz, but not all of its shared libraries
        except (ImportError, OSError) as error:
            if not shutil.which("dot"):
                raise _make_renderer_error(error) from error
            import graphviz

            return graphviz.Source(self.source).pipe(format=format)
        _load_fonts()
        graph = pygraphviz.AGraph(string=self.source)
        return graph.draw(format=format, prog="dot", args="-Gdpi=144" if format == "png" else "")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the diagram in the format of the suffix of `path`. It raises as `render` does."""
        path = Path(path).expanduser()
        path.write_bytes(self.render(path.suffix.lower().removeprefix(".")))

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()

    def __repr__(self) -> str:
        return "<diagram of a graph: it displays in a notebook, and .save(path) writes it>"


def _make_renderer_error(import_error: Exception) -> RuntimeError:
    """Return the error for a machine that has no `dot`, and on which pygraphviz raised."""
    if sys.platform == "emscripten":
        cause = "neither pygraphviz nor the `dot` program exists in Pyodide"
        remedy = "Pass the `source` of `ag.draw(...)` to a JavaScript renderer such as Viz.js"
    else:
        cause = f"pygraphviz cannot be imported ({import_error}) and `dot` is not on PATH"
        remedy = (
            "Install Graphviz: `apt install graphviz`, `brew install graphviz` or "
            "`winget install graphviz`"
        )
    return RuntimeError(
        f"rendering a diagram needs Graphviz, but {cause}. {remedy}. Saving a diagram as a .dot "
        "file needs no Graphviz"
    )


@cache
def _load_fonts() -> None:
    """Initialize the wheel's fontconfig with stderr redirected.

    It warns about system settings that are newer than itself, above the user's first diagram.
    """
    import pygraphviz

    if sys.platform != "linux":
        return
    with open(os.devnull, "w") as null_device, open(os.dup(2), "w") as stderr:
        os.dup2(null_device.fileno(), 2)
        try:
            pygraphviz.AGraph(string="graph { text }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)
