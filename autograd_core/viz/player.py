"""The HTML player of `explain`: the data that static/player.js reads, and the page around it."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal, NotRequired, TypedDict

import numpy as np

from ..core.graph import MAX_SNAPSHOT_SIZE, ArraySpec
from ..typing import Array
from .diagram import Diagram
from .graph.colors import GRADIENT_TEXT
from .number_format import ELLIPSIS, format_grid, format_shape

MAX_GRID_ROWS, MAX_GRID_COLUMNS = 4, 5
FRAME_HEIGHT_PIXELS = 620


class Card(TypedDict):
    """One array in the panel below the diagram."""

    role: str
    formula: str
    category: Literal["value", "gradient"]
    grid: list[list[str]]  # rounded and truncated
    exact: NotRequired[str]  # all elements as JSON, if there are few
    shape: NotRequired[str]  # if the grid does not show it


Row = Sequence[Card | str]  # a string is an operator or a sentence


class Step(TypedDict):
    """One state of the player. Nodes and edges are identified by their SVG classes."""

    phase: Literal["forward", "backward", "done"]
    title: str
    rows: list[Row]
    highlighted_nodes: NotRequired[list[str]]
    highlighted_edges: NotRequired[list[str]]
    # These accumulate over the steps.
    computed_nodes: NotRequired[list[str]]  # their values become visible
    completed_nodes: NotRequired[list[str]]  # their gradients become visible
    propagated_edges: NotRequired[list[str]]


class Explanation:
    """The result of `explain`. It displays as a player in a notebook.

    Attributes:
        html: The player as a self-contained page.
    """

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the player as one file.

        Raises:
            ValueError: If `path` does not end in .html or .htm.
        """
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"path must end in .html, not {Path(path).name!r}")
        Path(path).expanduser().write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        # The frame isolates its key bindings, styles and script from the rest of the notebook.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            f'title="Backpropagation, step by step" width="100%" height="{FRAME_HEIGHT_PIXELS}" '
            'style="border:0"></iframe>'
        )

    def __repr__(self) -> str:
        return "<player: it displays in a notebook, and .save(path) writes it as .html>"


def make_card(
    role: str,
    formula: str,
    values: Array | ArraySpec,
    category: Literal["value", "gradient"] = "gradient",
) -> Card:
    """Return a card with the elements of `values`, or only the shape of an `ArraySpec`."""
    card = Card(role=role, formula=formula, category=category, grid=[])
    if isinstance(values, ArraySpec):
        card["shape"] = format_shape(values.shape)
        return card
    array = np.asarray(values)
    card["grid"] = format_grid(array, MAX_GRID_ROWS, MAX_GRID_COLUMNS)
    if array.size <= MAX_SNAPSHOT_SIZE:
        card["exact"] = json.dumps(array.tolist())
    if array.ndim > 2 or ELLIPSIS in card["grid"][-1]:
        card["shape"] = format_shape(array.shape)
    return card


def build_page(diagram: Diagram, steps: Sequence[Step]) -> str:
    """Return the player's HTML, with the diagram, steps, styles and script inlined."""
    svg = diagram.render("svg").decode()
    return Template(_read_asset("player.html")).substitute(
        style=_read_asset("player.css"),
        script=_read_asset("player.js"),
        svg=re.sub(r"<title>.*?</title>", "", svg[svg.index("<svg") :]),
        gradient_color=GRADIENT_TEXT,
        data=json.dumps({"steps": steps}).replace("<", r"\u003c"),  # no name can end the script
    )


def _read_asset(filename: str) -> str:
    return (files(__package__) / "static" / filename).read_text("utf-8")
