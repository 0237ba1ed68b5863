"""Adapt the docstrings, which are written for `help()`, to the site's API reference."""

import importlib
import inspect
import re

import griffe

import autograd_core

EXAMPLE_PATTERN = re.compile(r"^>>> .*(?:\n.+)*", re.M)
TANH = griffe.Function(
    "tanh",
    parameters=griffe.Parameters(griffe.Parameter("x")),
    docstring=griffe.Docstring("The hyperbolic tangent. It is `np.tanh` itself."),
)


class Reference(griffe.Extension):
    def on_package(self, *, pkg, **_):
        self.on_object(obj=pkg)
        if pkg.name == "autograd_core":
            select_engine_exports(pkg)
            add_bound_methods(pkg)
            add_generated_functions(pkg["ops.creation"])
            pkg["rng.random"].docstring = pkg["rng.Random"].docstring
        if pkg.name == "nn":
            pkg["functional"].set_member("tanh", TANH)

    def on_object(self, *, obj, **_):
        if obj.docstring and "```" not in obj.docstring.value:
            obj.docstring.value = EXAMPLE_PATTERN.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def select_engine_exports(package):
    """List the public names of `autograd_core` that are not NumPy's, and unwrap its wrappers."""
    package.exports = []
    for name in autograd_core.__all__:
        value = getattr(autograd_core, name)
        module = getattr(value, "__module__", "")
        if module.startswith("autograd_core"):
            package.exports.append(name)
            if inspect.isfunction(value) and hasattr(value, "__wrapped__"):
                package.set_member(name, griffe.Alias(name, f"{module}.{value.__name__}"))


def add_bound_methods(package):
    """Document the methods that are bound to `Tensor` at import, which its source does not show."""
    for name, member in vars(autograd_core.Tensor).items():
        function = member.fget if isinstance(member, property) else member
        is_documented = inspect.isfunction(function) and function.__doc__
        if not is_documented:
            continue
        class_name, _, method_name = function.__qualname__.partition(".")
        if method_name == name and class_name != "Tensor":
            source = griffe.Alias(name, f"{function.__module__}.{function.__qualname__}")
            package["core.tensor.Tensor"].set_member(name, source)


def add_generated_functions(module):
    """A function that another one creates, such as `zeros`, has no signature in the source."""
    for name in list(module.attributes):
        value = getattr(importlib.import_module(module.path), name)
        if inspect.isfunction(value):
            parameters = map(convert_parameter, inspect.signature(value).parameters.values())
            function = griffe.Function(
                name,
                parameters=griffe.Parameters(*parameters),
                docstring=griffe.Docstring(inspect.getdoc(value) or ""),
            )
            module.set_member(name, function)


def convert_parameter(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    kind = griffe.ParameterKind(parameter.kind.description)
    return griffe.Parameter(parameter.name, kind=kind, default=default)
