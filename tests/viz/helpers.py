"""Parsing rendered diagrams and players, and running derivations."""

import json
import re
import runpy
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

import autograd_core as ag

SVG = "{http://www.w3.org/2000/svg}"
EXAMPLES = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diagrams.py"))
FUNCTIONS = {**vars(np), **vars(ag)}
NAMES_WITH_MARKUP = [
    *("<in> <out>", "dir\\", 'say "hi"', "enc::w", "{a|b}", "</script>", "\\N &amp;"),
    *("$data", "<!--", "<title>x</title>", "θ_ü"),
]


class RenderedNode(NamedTuple):
    lines: list[str]  # below the title
    fill_color: str


def list_texts(diagram):
    return [text.text for text in ElementTree.fromstring(diagram.render("svg")).iter(f"{SVG}text")]


def _find_groups(diagram, svg_class):
    groups = ElementTree.fromstring(diagram.render("svg")).iter(f"{SVG}g")
    return [group for group in groups if group.get("class", "").startswith(svg_class)]


def parse_nodes(diagram):
    """Return each rendered node by its title."""
    nodes = {}
    for group in _find_groups(diagram, "node"):
        title, *lines = [text.text.strip() for text in group.iter(f"{SVG}text")]
        frame = next(part for part in group.iter() if part.tag in (f"{SVG}path", f"{SVG}polygon"))
        nodes[title] = RenderedNode(lines, frame.get("fill"))
    return nodes


def count_nodes(diagram):
    return len(_find_groups(diagram, "node"))


def list_edge_colors(diagram):
    return [group.find(f"{SVG}path").get("stroke") for group in _find_groups(diagram, "edge")]


def parse_steps(player):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', player.html)[1])["steps"]


def list_cards(step):
    return [item for row in step["rows"] for item in row if isinstance(item, dict)]


def evaluate_derivation(derivation, **values):
    """Run the derivation's code on NumPy values, and return the derivative."""
    namespace = {**FUNCTIONS, **values}
    exec(derivation.code, namespace)
    return namespace[derivation.code.splitlines()[-1].split(" = ")[0]]
