"""tools/run_notebooks.py. CI runs the notebooks themselves."""

import runpy
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from .manual import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")  # Jupyter's own warnings


@pytest.fixture(scope="module")
def runner():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "run_notebooks.py")))


def write_notebook(directory, cells):
    path = directory / "notebook.ipynb"
    nbformat.write(new_notebook(cells=cells), path)
    return path


def make_exercise_cells(solution):
    return [
        new_code_cell("from autograd_core.exercises import *\nx = ..."),
        new_code_cell("with check(x):\n    expect(x, 2)"),
        new_markdown_cell(f"<details>\n\n```python\n{solution}\n```\n</details>"),
    ]


def test_run_notebook_checks_solution_without_storing_it(runner, tmp_path):
    cells = runner.run_notebook(write_notebook(tmp_path, make_exercise_cells("x = 2"))).cells
    assert len(cells) == 3
    assert "Not solved yet" in cells[1].outputs[0].text


def test_run_notebook_stores_diagram_as_png_and_svg(runner, tmp_path):
    cell = new_code_cell("import autograd_core as ag\nag.draw(ag.variable(1.0) * 2)")
    (output,) = runner.run_notebook(write_notebook(tmp_path, [cell])).cells[0].outputs
    assert {"image/png", "image/svg+xml"} <= output.data.keys()


def test_run_notebook_rejects_wrong_solution(runner, tmp_path):
    with pytest.raises(runner.NotebookError, match="should not be 3"):
        runner.run_notebook(write_notebook(tmp_path, make_exercise_cells("x = 3")))
