"""Linking a view to its root, and recomputing it after a write.

`Tensor._aliases` holds a `ViewLink` in a view. In a root, it holds weak references to the views
that are up to date, so a write costs nothing for a view that is already stale.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from ..arrays.device import unwrap_device_array, wrap_device_array
from ..arrays.indices import is_basic_index
from ..arrays.tracing import Trace, activate_trace, tracing_state
from ..core import storage
from ..core.context import enable_grad
from ..core.graph import VARIABLE, Node, Released
from ..core.tensor import Tensor
from ..errors import CompileError
from ..typing import Array, Index
from .geometry import locate_region, make_template

ViewFunction = Callable[[Any, Any], Any]  # (base, argument) -> view, for tensors and arrays alike
MAX_REPLAYED_STEPS = 8  # a longer chain of views is recomputed from its geometry


class ViewLink:
    """A view is `function(base, argument)`, where the base is `root` or the view of `parent`."""

    __slots__ = (
        "argument",
        "follows_root",
        "function",
        "parent",
        "root",
        "stale_since",
        "templates",
    )

    root: Tensor
    parent: ViewLink | None
    function: ViewFunction
    argument: object
    templates: tuple[np.ndarray, np.ndarray] | None  # of the view and of the root, once needed
    follows_root: bool  # if stale: whether a recorded write to the root gives it a new node
    stale_since: tuple[Node | None, Trace | None]  # the root's node and the trace at the write


class StridedViews(dict[int, object]):
    """The `_aliases` of a root that is a dense copy of `original`, a non-contiguous array."""

    def __init__(self, original: np.ndarray) -> None:
        self.original = original


def link_view(view: Tensor, base: Tensor, function: ViewFunction, argument: object) -> None:
    """Record that `view`, a new tensor, is `function(base, argument)`."""
    link, aliases = ViewLink(), base._aliases
    if type(aliases) is ViewLink:
        root, link.parent = aliases.root, aliases
        aliases = root._aliases
    else:
        root, link.parent = base, None
        if aliases is None:
            aliases = base._aliases = {}
    link.root, link.function, link.argument, link.templates = root, function, argument, None
    view._aliases = link
    aliases[id(view)] = ref(view)  # ids are reused, which bounds the dead references
    if root._is_data_exported:
        _share_root_array(view, link)


def get_link(tensor: Tensor) -> ViewLink | None:
    aliases = tensor._aliases
    return aliases if type(aliases) is ViewLink else None


def find_root(tensor: Tensor) -> Tensor:
    """Return the tensor that owns the elements of `tensor`: its root, or itself."""
    link = get_link(tensor)
    return tensor if link is None else link.root


def is_cut_from_graph(view: Tensor) -> bool:
    """Return whether `view` is untracked although its root is tracked. It is not recomputed."""
    link: ViewLink = view._aliases
    if type(view) is _StaleView:
        return not link.follows_root
    return view._node is None and link.root._node is not None


def get_layout(tensor: Tensor) -> np.ndarray:
    """Return an array with the strides that `tensor` would have in NumPy, up to its item size."""
    aliases, link = find_root(tensor)._aliases, get_link(tensor)
    if type(aliases) is not StridedViews:
        return get_templates(tensor)[0]
    return aliases.original if link is None else apply_steps(link, aliases.original)


def get_templates(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the templates of `tensor` and of its root."""
    if (link := get_link(tensor)) is None:
        template = make_template(tensor._value)
        return template, template
    return _get_link_templates(link)


def _get_link_templates(link: ViewLink) -> tuple[np.ndarray, np.ndarray]:
    pending: list[ViewLink] = []
    current: ViewLink | None = link
    while current is not None and current.templates is None:
        pending.append(current)
        current = current.parent
    if current is not None and current.templates is not None:
        template, root_template = current.templates
    else:
        template = root_template = make_template(link.root._value)
    for step in reversed(pending):
        template = step.function(template, step.argument)
        if type(link.root._aliases) is StridedViews and tracing_state.trace is not None:
            _check_is_view(template, root_template)
        step.templates = template, root_template
    return template, root_template


def _check_is_view(template: np.ndarray, root_template: np.ndarray) -> None:
    """A trace stores its inputs in C order, in which a reshape may have to copy."""
    if template.size and not np.may_share_memory(template, root_template):
        raise CompileError(
            "the function writes through a reshape that is a view only because a tensor from "
            "outside it is not in C order. Pass tensor.copy(), or write before reshaping"
        )


def apply_steps(link: ViewLink, root: Array) -> Any:
    """Return the view of `root`, a tensor or an array, that `link` describes."""
    steps = [link]
    while steps[-1].parent is not None:
        steps.append(steps[-1].parent)
    for step in reversed(steps):
        root = step.function(root, step.argument)
    return root


def list_step_arguments(link: ViewLink | None) -> list[object]:
    """Return the argument of each step, from the last to the first."""
    arguments = []
    while link is not None:
        arguments.append(link.argument)
        link = link.parent
    return arguments


def copy_link(link: ViewLink) -> ViewLink:
    """Return the steps of `link` for `apply_steps`, without a reference to its root."""
    first = current = ViewLink()
    while True:
        current.function, current.argument, current.parent = link.function, link.argument, None
        if link.parent is None:
            return first
        link, current.parent = link.parent, ViewLink()
        current = current.parent


def _is_long_chain(link: ViewLink) -> bool:
    for _ in range(MAX_REPLAYED_STEPS):
        if link.parent is None:
            return False
        link = link.parent
    return True


def _recompute_view(link: ViewLink, root: Array) -> Any:
    """Return the view of `root`, which is the root tensor or its array."""
    if link.parent is not None and _is_long_chain(link):
        template, root_template = _get_link_templates(link)
        region = locate_region(template, root_template) if template.size else None
        if region is not None and is_basic_index(region.key):
            values = root[(*region.key, ...)].reshape([template.shape[x] for x in region.axes])
            return values.transpose(np.argsort(region.axes).tolist())
    return apply_steps(link, root)


def _share_root_array(view: Tensor, link: ViewLink) -> None:
    """Give `view` a real view of its root's array, which is exported if the root's is."""
    root = link.root
    value = unwrap_device_array(_recompute_view(link, wrap_device_array(root._value)))
    view._is_data_exported = root._is_data_exported
    view._value = value if value.ndim or root._is_data_exported else value[()]


def export_view_data(view: Tensor, link: ViewLink) -> Any:
    """Return the part of the root's exported array that `view` covers."""
    if not link.root._is_data_exported:
        invalidate_views(link.root)
        storage.export_data(link.root)
    _refresh_if_stale(view, sync_root=False)
    _share_root_array(view, link)
    return view._value


def invalidate_views(root: Tensor) -> None:
    """Mark the views of `root` as stale, before it is written to. They release its array."""
    views = root._aliases
    if not views:
        return
    stale_since = root._node, tracing_state.trace
    for reference in list(views.values()):  # another thread may add one
        view = reference()
        if view is not None and (link := get_link(view)) is not None:
            link.stale_since, link.follows_root = stale_since, not is_cut_from_graph(view)
            view._value = root.dtype.type(0)
            _set_class(view, _StaleView)
    views.clear()


def _refresh_if_stale(view: Tensor, sync_root: bool = True) -> None:
    if type(view) is not _StaleView:
        return
    _set_class(view, Tensor)
    link: ViewLink = _read_aliases_slot(view)
    old_root_node, trace = link.stale_since
    root = link.root
    with activate_trace(trace and tracing_state.trace):  # a view from outside a trace stays outside
        node = root._node
        is_rewritten = node is not old_root_node and node is not None and node.op is not VARIABLE
        if is_rewritten and link.follows_root:
            _follow_recorded_write(view, link)
        elif _is_released_view_of_leaf(view, root):  # as of a parameter, after a training step
            gradient = view.grad
            _follow_recorded_write(view, link)
            view._grad = gradient
        if sync_root and root._is_data_exported:
            storage.sync_exported_data(root)
        _share_root_array(view, link)
        root._aliases[id(view)] = ref(view)


def _is_released_view_of_leaf(view: Tensor, root: Tensor) -> bool:
    is_released = view._node is not None and isinstance(view._node.saved, Released)
    return is_released and root._node is not None and root._node.op is VARIABLE


def _follow_recorded_write(view: Tensor, link: ViewLink) -> None:
    """Give `view` a node that depends on its root's new one."""
    if view._node is not None:
        view._node.owner = None
    with enable_grad():
        node = view._node = _recompute_view(link, link.root)._node
    node.owner, node.name, view._grad = ref(view), view._name, None


def _make_refreshing_property(name: str) -> property:
    def get_field(view: Tensor) -> object:
        _refresh_if_stale(view)
        return getattr(view, name)

    def set_field(view: Tensor, value: object) -> None:
        _refresh_if_stale(view)
        setattr(view, name, value)

    return property(get_field, set_field)


# A stale view is an instance of this class until one of these fields is used. So reading a tensor
# never has to test for staleness.
_StaleView = type(
    "Tensor",
    (Tensor,),
    {"__slots__": ()}
    | {name: _make_refreshing_property(name) for name in ("_value", "_node", "_is_data_exported")},
)
_set_class = vars(object)["__class__"].__set__
_read_aliases_slot = vars(Tensor)["_aliases"].__get__  # bypasses a trace's capture of the tensor


def is_view_at(view: object, base: Tensor, index: Index) -> bool:
    """Return whether `view` is the view `base[index]`, so that assigning it changes nothing."""
    link = get_link(view) if isinstance(view, Tensor) else None
    if link is None or link.root is not find_root(base) or link.parent is not get_link(base):
        return False
    return link.function is get_item and is_basic_index(index) and link.argument == index


def get_item(base: Array, index: Index) -> Any:
    """The `ViewFunction` of basic indexing."""
    return base[index]
