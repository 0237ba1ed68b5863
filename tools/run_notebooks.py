"""Execute the notebooks in an empty directory, and store their outputs.

    python tools/run_notebooks.py            all notebooks
    python tools/run_notebooks.py 03 05      those whose names have these prefixes
    python tools/run_notebooks.py --check    execute them without writing any file

An exercise is three cells: the reader's, which is left blank; a `with check(...)` cell; and a
Markdown cell with the solution inside <details>. After the last cell, each solution is executed
with its check, which must then pass.
"""

import argparse
import base64
import io
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from PIL import Image

from autograd_core import exercises

ROOT = Path(__file__).resolve().parent.parent
MAX_NOTEBOOK_BYTES = 1_000_000
CELL_TIMEOUT_SECONDS = 300
DIAGRAM_DPI, CSS_DPI = 144, 96
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
# JupyterLab hides the SVG outputs of an untrusted notebook, so diagrams also get a PNG.
KERNEL_STARTUP_CODE = (
    "import autograd_core as _ag; "
    "get_ipython().display_formatter.formatters['image/png'].for_type("
    "type(_ag.draw(_ag.variable(0.0))), lambda diagram: diagram.render('png')); "
    "del _ag"
)


class NotebookError(Exception):
    """A notebook does not meet the requirements for publishing."""


def run_notebook(path: Path) -> NotebookNode:
    """Execute a notebook and its solutions, and return it with fresh outputs.

    Raises:
        CellExecutionError: If a cell raises.
        NotebookError: If an exercise or an output is invalid, or the notebook is too large.
    """
    notebook = nbformat.read(path, as_version=4)
    cells, solutions = notebook.cells, make_solution_cells(notebook.cells)
    notebook.cells = cells + [cell for pair in solutions for cell in pair]
    with tempfile.TemporaryDirectory() as working_directory:
        execute_cells(notebook, working_directory)
    for check_cell in filter(is_check_cell, cells):
        require_verdict(exercises.UNSOLVED, check_cell)
    for _, check_cell in solutions:
        require_verdict(exercises.CORRECT, check_cell)
    notebook.cells, notebook.metadata = cells, nbformat.from_dict(METADATA)
    local_paths = [working_directory, str(ROOT), sys.prefix, f"{Path.home()}/"]
    for cell in cells:
        for output in cell.get("outputs", []):
            validate_output(output, local_paths)
            remove_widget(output)
            compress_image(output)
    if (size := len(nbformat.writes(notebook))) > MAX_NOTEBOOK_BYTES:
        raise NotebookError(
            f"its size is {size:,} bytes, above the limit of {MAX_NOTEBOOK_BYTES:,}"
        )
    return notebook


def execute_cells(notebook: NotebookNode, working_directory: str) -> None:
    client = NotebookClient(
        notebook, timeout=CELL_TIMEOUT_SECONDS, record_timing=False, coalesce_streams=True
    )
    if os.name == "posix":
        # Sockets in the private directory, because TCP ports are open to all local users.
        client.config.KernelManager.update(transport="ipc", ip=f"{working_directory}/.kernel")
    client.extra_arguments = [f"--IPKernelApp.exec_lines={KERNEL_STARTUP_CODE}"]
    client.execute(cwd=working_directory)


def is_check_cell(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and bool(re.search(r"^with check\(", cell.source, re.M))


def make_solution_cells(cells: list[NotebookNode]) -> list[tuple[NotebookNode, NotebookNode]]:
    """Return, for each exercise, new code cells for its solution and its check."""
    pairs = []
    for cell, next_cell in zip(cells, [*cells[1:], nbformat.v4.new_markdown_cell()], strict=True):
        if is_check_cell(cell):
            match = re.search(r"<details>.*?```python\n(.*?)```", next_cell.source, re.S)
            if not match:
                raise NotebookError(f"no solution in <details> follows this check:\n{cell.source}")
            pairs.append(
                (nbformat.v4.new_code_cell(match[1]), nbformat.v4.new_code_cell(cell.source))
            )
    return pairs


def require_verdict(verdict: str, cell: NotebookNode) -> None:
    stdout = "".join(output.get("text", "") for output in cell.outputs)
    if verdict not in stdout:
        raise NotebookError(f"this check should print {verdict!r}, not {stdout!r}:\n{cell.source}")


def validate_output(output: NotebookNode, local_paths: list[str]) -> None:
    text = output.get("text") or output.get("data", {}).get("text/plain", "")
    if output.get("name") == "stderr":
        raise NotebookError(f"a cell writes to stderr (a warning or a progress bar):\n{text}")
    if any(path in text for path in local_paths):
        raise NotebookError(f"a cell's output contains a local path:\n{text}")


def remove_widget(output: NotebookNode) -> None:
    """Replace a widget, which does not work without its kernel, with a note."""
    data = output.get("data", {})
    if data.pop("application/vnd.jupyter.widget-view+json", None):
        data["text/plain"] = "(Live controls appear here when the notebook runs.)"


def compress_image(output: NotebookNode) -> None:
    """Quantize a PNG to a palette, if that makes it smaller."""
    data = output.get("data", {})
    if "image/png" not in data:
        return
    image = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB")
    if "image/svg+xml" in data:  # a diagram
        output.metadata["image/png"] = {"width": image.width * CSS_DPI // DIAGRAM_DPI}
    buffer = io.BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(buffer, "png", optimize=True)
    data["image/png"] = min(
        data["image/png"], base64.b64encode(buffer.getvalue()).decode(), key=len
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""], help="prefixes of notebook names")
    parser.add_argument("--check", action="store_true", help="do not write any file")
    args = parser.parse_args()
    paths, failed_names = [], []
    for prefix in args.prefixes:
        matching_paths = sorted(ROOT.glob(f"notebooks/{Path(prefix).stem}*.ipynb"))
        if not matching_paths:
            parser.error(f"no notebook's name starts with {prefix!r}")
        paths += matching_paths
    for path in paths:
        start = time.perf_counter()
        try:
            notebook = run_notebook(path)
        except (NotebookError, CellExecutionError) as error:
            print(f"{path.name} failed: {error}", file=sys.stderr)
            failed_names.append(path.name)
            continue
        if not args.check:
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
    sys.exit(f"Failed: {', '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    main()
