"""Structural limits on the source that import-linter's layers do not cover."""

import ast
from graphlib import TopologicalSorter

import grimp
import pytest

from .manual import ROOT

PACKAGES = ["autograd_core", "nn", "optim"]
SOURCE_FILES = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
MAX_MODULE_COUNT = 16
MAX_ANY_FRACTION = 0.1


@pytest.fixture(scope="module")
def functions():
    trees = [ast.parse(path.read_text("utf-8")) for path in SOURCE_FILES]
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def test_modules_have_no_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCE_FILES)


def test_directories_have_few_modules():
    directories = {path.parent for path in SOURCE_FILES} - {ROOT / "autograd_core" / "ops"}
    counts = {directory: len(list(directory.glob("*.py"))) for directory in directories}
    assert {path: count for path, count in counts.items() if count > MAX_MODULE_COUNT} == {}


def test_few_parameters_are_annotated_as_any(functions):
    annotations = [
        ast.unparse(node.annotation)
        for function in functions
        for node in ast.walk(function.args)
        if isinstance(node, ast.arg) and node.annotation
    ]
    any_count = sum("Any" in annotation.split(" | ") for annotation in annotations)
    assert any_count <= MAX_ANY_FRACTION * len(annotations)


def test_private_function_names_have_several_words(functions):
    private_names = {
        function.name
        for function in functions
        if function.name.startswith("_") and not function.name.endswith("__")
        if not any("property" in ast.unparse(x) for x in function.decorator_list)
    }
    assert sorted(name for name in private_names if "_" not in name.strip("_")) == []


def test_every_package_declares_its_exports():
    initializers = [path for path in SOURCE_FILES if path.name == "__init__.py"]
    assert [path for path in initializers if "__all__" not in path.read_text("utf-8")] == []
