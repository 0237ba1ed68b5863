"""The manual's examples, links and generated tables, and the demo."""

import re
import shutil
import subprocess
import sys

import pytest

from .manual import ROOT, extract_examples

PAGES = [ROOT / "README.md", ROOT / "notebooks" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ANNOTATED_PRINT = re.compile(r"^(?P<indent>[ \t]*)(?P<call>print\(.*\))  # (?P<line>.*)$", re.M)
TAGGED_PRINT = r'\g<indent>print("<output>"); \g<call>; print("</output>")'


def run_script(path, working_directory):
    return subprocess.check_output([sys.executable, path], cwd=working_directory, text=True)


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_examples_print_annotated_output_in_order(page, tmp_path):
    """A page's examples are one program, in which `print(...)  # line` must print that line."""
    program = "\n".join(extract_examples(page))
    expected_lines = [match["line"] for match in ANNOTATED_PRINT.finditer(program)]
    # Delimit each annotated call's output, so that no other call can satisfy its annotation.
    (tmp_path / "page.py").write_text(ANNOTATED_PRINT.sub(TAGGED_PRINT, program), "utf-8")
    outputs = re.findall(r"<output>\n(.*?)</output>", run_script("page.py", tmp_path), re.S)
    for expected_line, output in zip(expected_lines, outputs, strict=True):
        assert expected_line in output.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_digits_demo_trains_compiles_and_draws(tmp_path):
    stdout = run_script(ROOT / "examples" / "digits.py", tmp_path)
    assert float(re.search(r"accuracy: ([\d.]+)%", stdout)[1]) >= 95
    assert "no NumPy calls" in stdout
    assert "cross_entropy" in (tmp_path / "digits_graph.svg").read_text("utf-8")


def test_numpy_function_list_equals_registry(tmp_path):
    """The script rewrites the page in its own directory, so it runs on a copy of both."""
    for file_name in ("list_numpy.py", "numpy.md"):
        shutil.copy(ROOT / "docs" / file_name, tmp_path)
    run_script("list_numpy.py", tmp_path)
    actual = (ROOT / "docs" / "numpy.md").read_text("utf-8").split()
    expected = (tmp_path / "numpy.md").read_text("utf-8").split()
    assert actual == expected, "run python docs/list_numpy.py"


def test_architecture_page_shows_the_traced_ir():
    page = ROOT / "docs" / "architecture.md"
    namespace = {}
    exec(extract_examples(page)[0], namespace)
    assert f"```text\n{namespace['traced_ir']}\n```" in page.read_text("utf-8")
