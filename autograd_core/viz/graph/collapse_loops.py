"""Collapsing the steps of a loop into one.

The search starts from a candidate match between a display node and its counterpart one step
earlier. Their operands must then match too, and so on. A correct candidate extends back to the
first step, and an incorrect one soon fails.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice, pairwise

from ...core.graph import CONSTANT
from ...typing import Shape
from .model import DisplayNode, merge_display_nodes

MIN_STEP_COUNT = 4
MAX_CANDIDATE_COUNT = 8  # for one display node
MAX_SEARCHED_NODES = 400  # in the search for those candidates
# A bound on the visited nodes and edges, so that a graph with no loop takes linear time too.
BASE_SEARCH_BUDGET, SEARCH_BUDGET_PER_NODE = 200_000, 10

StepMatches = dict[DisplayNode, DisplayNode]  # each node's counterpart in the previous step


def collapse_loops(graph: list[DisplayNode]) -> list[DisplayNode]:
    """Return a graph with one display node for all the steps of each op in a loop."""
    search = _LoopSearch(graph)
    for vertex in reversed(graph):
        if vertex.inputs and vertex not in search.later_steps and search.budget > 0:
            search.match_loop(vertex)
    groups = defaultdict(list)
    for vertex in graph:
        groups[search.find_last_step(vertex)].append(vertex)
    targets: dict[DisplayNode, DisplayNode] = {}
    for last_step, steps in groups.items():
        if len(steps) > 1:
            targets |= dict.fromkeys(steps, _make_loop_node(steps, search.loop_keys[last_step]))
    return merge_display_nodes(graph, targets | _merge_initial_state(targets), keep_self_edges=True)


def _make_loop_node(steps: list[DisplayNode], loop_key: Hashable) -> DisplayNode:
    return replace(
        steps[-1],
        nodes=[],
        name=next((step.name for step in reversed(steps) if step.name), None),
        inputs=[],
        repeat_count=len(steps),
        first_step=steps[0],
        loop_key=loop_key,
    )


def _merge_initial_state(targets: dict[DisplayNode, DisplayNode]) -> dict[DisplayNode, DisplayNode]:
    """The first step often reads copies of one constant where later steps read a tracked state."""
    targets_by_shape: dict[Shape, DisplayNode] = defaultdict(lambda: DisplayNode([]))
    return {
        source: targets_by_shape[source.node.value.shape]
        for vertex in targets
        for source, *_ in vertex.inputs
        if source not in targets and not source.name and source.node.op is CONSTANT
    }


class _LoopSearch:
    def __init__(self, graph: list[DisplayNode]) -> None:
        modules = [vertex.scope.module for vertex in graph if vertex.scope]
        call_counts = Counter([id(info) for info in modules if info])
        self.signatures = {vertex: _make_signature(vertex, call_counts) for vertex in graph}
        self.later_steps: StepMatches = {}  # a disjoint-set forest, rooted at the last steps
        self.loop_keys: dict[DisplayNode, DisplayNode] = {}  # where the loop's search started
        self.budget = BASE_SEARCH_BUDGET + SEARCH_BUDGET_PER_NODE * len(graph)

    def find_last_step(self, vertex: DisplayNode) -> DisplayNode:
        path = []
        while vertex in self.later_steps:
            path.append(vertex)
            vertex = self.later_steps[vertex]
        self.later_steps.update(dict.fromkeys(path, vertex))
        return vertex

    def match_loop(self, vertex: DisplayNode) -> None:
        """Record the loop that computes the operands of `vertex`, or else one that ends at it."""
        for candidate in self._generate_candidates(vertex):
            matches = self._extend_matches(candidate)
            for later, earlier in matches.items():
                later, earlier = self.find_last_step(later), self.find_last_step(earlier)
                if later is not earlier:
                    self.later_steps[earlier] = later
                    self.loop_keys.setdefault(later, vertex)
            if matches:
                return

    def _generate_candidates(self, vertex: DisplayNode) -> Iterator[StepMatches]:
        sources = dict.fromkeys(edge.source for edge in vertex.inputs)
        pairs = reversed(list(pairwise(sources)))
        siblings = {later: earlier for earlier, later in pairs if self._can_match(earlier, later)}
        if len(siblings) + 1 >= MIN_STEP_COUNT:
            yield siblings
        for ancestor in islice(self._find_similar_ancestors(vertex), MAX_CANDIDATE_COUNT):
            yield {vertex: ancestor}

    def _can_match(self, first: DisplayNode, second: DisplayNode) -> bool:
        if self.signatures[first] != self.signatures[second]:
            return False
        return self.find_last_step(first) is not self.find_last_step(second)

    def _find_similar_ancestors(self, vertex: DisplayNode) -> Iterator[DisplayNode]:
        visited, queue = {vertex}, deque([vertex])
        while queue and len(visited) < MAX_SEARCHED_NODES:
            for source, *_ in queue.popleft().inputs[:MAX_SEARCHED_NODES]:
                self.budget -= 1
                if source not in visited:
                    visited.add(source)
                    queue.append(source)
                    if self._can_match(vertex, source):
                        yield source

    def _extend_matches(self, matches: StepMatches) -> StepMatches:
        """Extend a candidate to the operands while they match. Return {} if it is not a loop."""
        start, queue = next(iter(matches)), deque(matches.items())
        mismatches: list[DisplayNode] = []
        while queue:
            later, earlier = queue.popleft()
            self.budget -= 1
            if mismatches and not _is_initial_step(mismatches[0], matches):
                return {}
            earlier_operands = _index_operands(earlier)
            for key, source in _index_operands(later).items():
                counterpart = earlier_operands.get(key, source)
                if self.signatures[counterpart] != self.signatures[source]:
                    mismatches.append(earlier)
                elif counterpart is not source and source not in matches:
                    matches[source] = counterpart
                    queue.append((source, counterpart))
        # Only the initial steps may differ, and steps that are already merged count as one.
        is_regular = all(_is_initial_step(vertex, matches) for vertex in mismatches)
        steps = {self.find_last_step(vertex) for vertex in _list_previous_steps(start, matches)}
        return matches if is_regular and len(steps) >= MIN_STEP_COUNT else {}


def _make_signature(vertex: DisplayNode, call_counts: Counter[int]) -> Hashable:
    """Stacked layers match by class. A module that is called repeatedly matches only itself."""
    node, scope = vertex.node, vertex.scope
    if scope is None:
        return node.op.name, len(node.parents), node.value.shape
    if call_counts[id(scope.module)] > 1:
        return id(scope.module)
    return scope.name, node.value.shape


def _index_operands(vertex: DisplayNode) -> dict[Hashable, DisplayNode]:
    return {(edge.consumer.op.name, edge.operand_index): edge.source for edge in vertex.inputs}


def _list_previous_steps(vertex: DisplayNode, matches: StepMatches) -> list[DisplayNode]:
    """Return `vertex` and its counterparts in previous steps, up to `MIN_STEP_COUNT` in all."""
    steps = [vertex]
    while len(steps) < MIN_STEP_COUNT and steps[-1] in matches:
        steps.append(matches[steps[-1]])
    return steps


def _is_initial_step(vertex: DisplayNode, matches: StepMatches) -> bool:
    """Return whether at most one matched step precedes `vertex`."""
    return vertex not in matches or matches[vertex] not in matches
