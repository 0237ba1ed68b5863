"""core/interface.py must declare the methods that `tensor_methods` binds to `Tensor`."""

import ast
import inspect

import pytest

from autograd_core.arrays.methods import ArrayMethods
from autograd_core.core import interface, tensor
from autograd_core.core.tensor import Tensor


def collect_class_members(module, class_name):
    """Return the AST node of each member in the source of a class, under `if` blocks too."""
    tree = ast.parse(inspect.getsource(module))
    (definition,) = [node for node in tree.body if getattr(node, "name", None) == class_name]
    members, statements = {}, list(definition.body)
    for statement in statements:
        if isinstance(statement, ast.If):
            statements += [*statement.body, *statement.orelse]
        elif isinstance(statement, ast.FunctionDef):
            members.setdefault(statement.name, statement)
        elif isinstance(statement, ast.AnnAssign):
            members[statement.target.id] = statement
    return members


DECLARED = collect_class_members(interface, "TensorInterface")
DECLARED_METHODS = [
    name
    for name, node in DECLARED.items()
    if isinstance(node, ast.FunctionDef) and not node.decorator_list
]


def test_interface_declares_exactly_the_bound_public_members():
    core_names = {*collect_class_members(tensor, "Tensor"), *vars(ArrayMethods)}
    instance = Tensor(1.0)  # on an instance, a hint for a PyTorch name raises AttributeError
    bound_names = {name for name in vars(Tensor).keys() - core_names if hasattr(instance, name)}
    assert DECLARED.keys() <= bound_names
    assert {name for name in bound_names - DECLARED.keys() if not name.startswith("_")} == set()


@pytest.mark.parametrize("name", DECLARED_METHODS)
def test_declared_parameters_and_defaults_match_implementation(name):
    arguments = DECLARED[name].args
    _, *parameters = inspect.signature(getattr(Tensor, name)).parameters.values()
    defaults = [p.default for p in parameters if p.default is not p.empty]
    assert [p.name for p in parameters] == [argument.arg for argument in arguments.args[1:]]
    assert defaults == [ast.literal_eval(default) for default in arguments.defaults]
