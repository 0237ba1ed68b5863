"""Collapsing the ops of a name scope into one display node.

Each op's node records its innermost scope. A module call, a loss and a user's `name_scope` differ
only in their source: a module's parameters are hidden inside its display node.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import prod

from ...core.graph import CONSTANT, VARIABLE, Node, Scope
from ..variable_names import NodeNames
from .model import CollapsedScope, DisplayNode, merge_display_nodes, sort_display_nodes

# In a small graph, a function with up to this many ops and constant arrays stays expanded: it is
# about as short as its name, like mean(square(x - target)).
MAX_INLINED_FUNCTION_SIZE = 4


class ScopeTree:
    """The scopes of a display graph that has one display node for each op.

    Attributes:
        max_depth: The depth of the innermost scope. A top-level scope has depth 0.
    """

    def __init__(self, graph: list[DisplayNode], names: NodeNames) -> None:
        self._graph, self._modules = graph, names.modules.modules_by_scope
        self._ancestors: dict[Scope, tuple[Scope, ...]] = {}  # outermost first, itself last
        for scope in names.scopes:
            outer_scopes = self._ancestors[scope.parent] if scope.parent else ()
            self._ancestors[scope] = (*outer_scopes, scope)
        self._leaf_scopes = self._ancestors.keys() - {scope.parent for scope in names.scopes}
        self._op_scopes: dict[DisplayNode, Scope] = {}
        if names.scopes:
            self._op_scopes = {vertex: vertex.node.scope for vertex in graph if vertex.node.scope}
        self.max_depth = max(map(len, self._ancestors.values()), default=0) - 1

    def collapse_functions(self) -> list[DisplayNode]:
        """Collapse each innermost scope that has no source, such as a loss, unless it is short."""
        functions = {scope for scope in self._leaf_scopes if scope.source is None}
        sizes = Counter[Scope]()
        for vertex, scope in self._op_scopes.items():
            if scope in functions:
                sizes[scope] += 1 + sum(edge.operand.op is CONSTANT for edge in vertex.inputs)
        return self._collapse_scopes(
            {scope: scope for scope, size in sizes.items() if size > MAX_INLINED_FUNCTION_SIZE}
        )

    def collapse_at_depth(self, depth: int) -> list[DisplayNode]:
        """Collapse the scopes at `depth`, and the innermost scopes that are less deep."""
        selection = {}
        for scope, ancestors in self._ancestors.items():
            if depth < len(ancestors):
                selection[scope] = ancestors[depth]
            elif scope in self._leaf_scopes and not self._is_user_model(scope):
                selection[scope] = scope
        return self._collapse_scopes(selection)

    def _is_user_model(self, scope: Scope) -> bool:
        """The ops of a user's top-level module with no submodules are the diagram's subject."""
        info = None if scope.parent else self._modules.get(scope)
        return info is not None and not info.module._is_library_module_()

    def _collapse_scopes(self, selection: Mapping[Scope, Scope]) -> list[DisplayNode]:
        """Merge the ops of each key of `selection` into a display node for its value."""
        members: dict[Scope, list[DisplayNode]] = defaultdict(list)
        for vertex, scope in self._op_scopes.items():
            if scope in selection:
                members[selection[scope]].append(vertex)
        if not members:
            return self._graph

        targets: dict[DisplayNode, DisplayNode] = {}
        hidden: set[DisplayNode] = set()
        # A parameter is hidden only if nothing but its modules reads it. A penalty also may.
        external_uses = Counter([edge.source for vertex in self._graph for edge in vertex.inputs])
        for scope, ops in members.items():
            inputs = _ScopeInputs(self, scope, ops)
            if self._is_trivial(scope, ops, inputs):
                continue
            target = DisplayNode([], ops[-1].name, scope=self._summarize_scope(scope, inputs))
            targets |= dict.fromkeys(ops, target) | inputs.merge_constants()
            hidden.update(inputs.hidden_constants)
            for parameter in inputs.parameter_uses:
                external_uses[parameter] -= 1
        hidden.update(vertex for vertex, count in external_uses.items() if not count)
        merged = merge_display_nodes(
            [vertex for vertex in self._graph if vertex not in hidden], targets
        )
        return sort_display_nodes(merged[-1])  # a scope may have several results

    def _is_trivial(self, scope: Scope, ops: Sequence[DisplayNode], inputs: _ScopeInputs) -> bool:
        """One op with no parameters, such as a ReLU, says more as a formula than by its scope."""
        if len(ops) > 1 or inputs.parameter_uses or self.has_parameters(scope):
            return False
        return scope.source is not None or scope.name == ops[0].node.op.name

    def _summarize_scope(self, scope: Scope, inputs: _ScopeInputs) -> CollapsedScope:
        module = self._modules.get(scope)
        parameters = [vertex.node for vertex in dict.fromkeys(inputs.parameter_uses)]
        sizes = module.parameter_sizes.values() if module else map(_count_elements, parameters)
        has_hidden_constants = bool(inputs.hidden_constants)
        return CollapsedScope(scope.name, module, parameters, sum(sizes), has_hidden_constants)

    def has_parameters(self, scope: Scope) -> bool:
        """Return whether the source of `scope` is a module with parameters."""
        return scope in self._modules and bool(self._modules[scope].parameter_sizes)

    def is_parameter(self, variable: Node, reader: DisplayNode, outer_scope: Scope) -> bool:
        """Return whether `variable` belongs to a module around `reader`, within `outer_scope`."""
        tensor = variable.owner and variable.owner()
        outer_depth = len(self._ancestors[outer_scope]) - 1
        for scope in self._ancestors[self._op_scopes[reader]][outer_depth:]:
            if scope in self._modules:
                if id(tensor) in self._modules[scope].parameter_sizes:
                    return True
            elif scope.source and scope.source() is None and tensor is None:
                return True  # a temporary module was freed together with its parameters
        return False

    def is_in_parameterized_module(self, op: DisplayNode) -> bool:
        """Return whether the innermost scope of `op` is a module with parameters."""
        return self.has_parameters(self._op_scopes[op])


class _ScopeInputs:
    """The leaves that the ops of a collapsed scope read.

    Attributes:
        parameter_uses: The parameters of the modules in the scope, once for each edge.
        constants: The constants that stay visible.
        hidden_constants: The unnamed constants of functions, such as a dropout mask or a target.
    """

    def __init__(self, tree: ScopeTree, scope: Scope, ops: Sequence[DisplayNode]) -> None:
        self.parameter_uses: list[DisplayNode] = []
        self.constants: list[DisplayNode] = []
        self.hidden_constants: list[DisplayNode] = []
        members, has_tracked_input = set(ops), False
        for op in ops:
            for edge in op.inputs:
                source = edge.source
                if source in members:
                    continue
                node = source.node
                if node.op is VARIABLE and tree.is_parameter(node, op, scope):
                    self.parameter_uses.append(source)
                elif node.op is not CONSTANT:
                    has_tracked_input = True
                elif source.name or tree.is_in_parameterized_module(op):
                    self.constants.append(source)
                else:
                    self.hidden_constants.append(source)
        if not (has_tracked_input or self.constants):  # then they include the scope's input
            self.constants, self.hidden_constants = self.hidden_constants, []

    def merge_constants(self) -> dict[DisplayNode, DisplayNode]:
        """Return one target for the uses of each named constant, and one for all unnamed ones."""
        targets = {vertex.name: DisplayNode([], vertex.name) for vertex in self.constants}
        return {vertex: targets[vertex.name] for vertex in self.constants}


def _count_elements(node: Node) -> int:
    return prod(node.value.shape)
