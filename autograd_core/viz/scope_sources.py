"""What a diagram needs from the object that entered a name scope, such as an `nn.Module`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeGuard, runtime_checkable

from ..core.graph import Scope
from ..core.tensor import Tensor


@runtime_checkable
class ScopeSource(Protocol):
    """A module: an object with parameters, which runs its ops in `name_scope(name, source=self)`.

    Its parameters are named by their paths, and are hidden inside the box of a collapsed call. A
    scope whose source lacks any of these methods is drawn by its name alone.
    """

    def named_parameters(self) -> Iterable[tuple[str, Tensor]]:
        """Return each parameter once, with its dotted path, including those of descendants."""

    def named_modules(self) -> Iterable[tuple[str, ScopeSource]]:
        """Return this module with the path "", and each descendant once with its dotted path."""

    def _describe_module_(self) -> str:
        """Return a one-line label, such as "Linear(2, 3)"."""

    def _is_library_module_(self) -> bool:
        """Return False for user code, whose ops are shown if it is a model with no submodules."""


def is_scope_source(value: object) -> TypeGuard[ScopeSource]:
    """Test the class and not the instance, so that no `__getattr__` runs."""
    return issubclass(type(value), ScopeSource)


class ModuleInfo(NamedTuple):
    module: ScopeSource
    path: str  # within its model; for a model, the name of its variable
    parameter_prefix: str  # of the paths of its parameters, unless another module shares them
    parameter_sizes: dict[int, int]  # by the id of each parameter


class _Model(NamedTuple):
    name: str
    submodules: dict[str, ScopeSource]
    parameter_paths: dict[int, str]  # by id: the graph's parameters that no earlier model has


class ModuleIndex:
    """The paths of a graph's modules and parameters, each in the largest model that contains it.

    Args:
        named_modules: The modules that the user's variables reach, with their names.
        scopes: The graph's scopes, each after its parent.
        tensor_ids: The ids of the tensors that own the graph's nodes.

    Attributes:
        parameter_paths: The path of each parameter in the graph, by its id.
        modules_by_scope: The module of each scope whose source is a module that still exists.
    """

    def __init__(
        self,
        named_modules: Iterable[tuple[str, ScopeSource]],
        scopes: Iterable[Scope],
        tensor_ids: set[int],
    ) -> None:
        sources = {scope: scope.source() for scope in scopes if scope.source}
        distinct_sources = {id(source): source for source in sources.values()}
        called_modules = {key: x for key, x in distinct_sources.items() if is_scope_source(x)}
        models = _find_models(named_modules, called_modules.values(), tensor_ids)
        has_several_models = sum(bool(model.parameter_paths) for model in models) > 1

        self.parameter_paths: dict[int, str] = {}
        modules: dict[int, ModuleInfo] = {}
        for name, submodules, paths in sorted(models, key=lambda model: not model.parameter_paths):
            is_qualified = has_several_models or len(submodules) == 1 or not paths
            prefix = f"{name}." if is_qualified else ""
            self.parameter_paths |= {key: prefix + path for key, path in paths.items()}
            for path, module in submodules.items():
                if id(module) in called_modules and id(module) not in modules:
                    sizes = {id(p): p.size for _, p in module.named_parameters()}
                    modules[id(module)] = (
                        ModuleInfo(module, prefix + path, f"{prefix}{path}.", sizes)
                        if path
                        else ModuleInfo(module, name, prefix, sizes)
                    )
        self.modules_by_scope = {
            scope: modules[key] for scope, x in sources.items() if (key := id(x)) in modules
        }


def _find_models(
    named_modules: Iterable[tuple[str, ScopeSource]],
    called_modules: Iterable[ScopeSource],
    tensor_ids: set[int],
) -> list[_Model]:
    """Return the named modules, largest first, and then the called ones that those lack."""
    candidates = [(name, dict(module.named_modules())) for name, module in named_modules]
    candidates.sort(key=lambda candidate: -len(candidate[1]))
    module_ids = {id(module) for _, submodules in candidates for module in submodules.values()}
    for module in called_modules:
        if id(module) not in module_ids:
            submodules = dict(module.named_modules())
            candidates.append((type(module).__name__, submodules))
            module_ids.update(map(id, submodules.values()))

    models, remaining_ids = [], set(tensor_ids)
    for name, submodules in candidates:
        parameters = submodules[""].named_parameters()
        paths = {id(p): path for path, p in parameters if id(p) in remaining_ids}
        remaining_ids -= paths.keys()
        models.append(_Model(name, submodules, paths))
    return models
