"""`summary`: a table of a model's layers, with their output shapes and parameter counts."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from threading import get_ident

from autograd_core import no_grad

from .module import Module, describe_layer
from .training_mode import use_training_mode

_HEADINGS = ("Layer", "Type", "Output shape", "Parameters")
_ALIGNMENTS = ("left", "left", "left", "right")


@dataclass
class SummaryRow:
    """One module of a `Summary`."""

    path: str
    description: str
    parameters: int  # element count, including submodules
    depth: int
    shape: object = None  # of the first call's output; a list or dict of shapes for several
    calls: int = 0

    def format_cells(self) -> tuple[str, ...]:
        """Return the text of each column."""
        shape = str(self.shape) if self.calls else "not called"
        if self.calls > 1:
            shape += f", {self.calls:,} calls"
        return "  " * self.depth + self.path, self.description, shape, f"{self.parameters:,}"


@dataclass(repr=False)
class Summary:
    """The result of `summary`. It prints as a table. The totals count a shared parameter once."""

    rows: list[SummaryRow]
    parameters: int
    trainable: int
    bytes: int

    def _format_totals(self) -> str:
        size = f"{self.bytes / 1e6:,.1f} MB" if self.bytes >= 1e6 else f"{self.bytes / 1e3:.1f} kB"
        return f"{self.parameters:,} parameters ({self.trainable:,} trainable), {size}"

    def __repr__(self) -> str:
        table = [_HEADINGS, *(row.format_cells() for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        header, *lines = [
            "  ".join([*map(str.ljust, cells[:-1], widths), cells[-1].rjust(widths[-1])])
            for cells in table
        ]
        separator = "-" * len(header)
        return "\n".join([header, separator, *lines, separator, self._format_totals()])

    def _repr_html_(self) -> str:
        lines = [_format_html_cells("th", _HEADINGS)]
        lines += [_format_html_cells("td", row.format_cells()) for row in self.rows]
        lines.append(f'<td colspan="4">{self._format_totals()}</td>')
        return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in lines) + "</table>"


def summary(model: Module, example: object, *args: object, **kwargs: object) -> Summary:
    """Call a model once, and list each module with its output shape and parameter count.

    The call runs in evaluation mode and records no graph, so it does not change the model.

    Args:
        model: The module to summarize.
        example: An input batch.
        *args: Further positional arguments for the model.
        **kwargs: Keyword arguments for the model.

    Returns:
        An object that prints as a table, and displays as one in a notebook.

    Raises:
        TypeError: If `model` is not a `Module`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: model must be a Module, not a {type(model).__name__}")
    module_rows = list(_make_rows(model, "(model)", 0, set()))
    with ExitStack() as handles, use_training_mode(model, training=False), no_grad():
        for module, row in module_rows:
            handles.enter_context(module.register_forward_hook(_make_recording_hook(row)))
        model(example, *args, **kwargs)
    parameters = model.parameters()
    return Summary(
        rows=[row for _, row in module_rows],
        parameters=sum(p.size for p in parameters),
        trainable=sum(p.size for p in parameters if p.requires_grad),
        bytes=sum(p.size * p.dtype.itemsize for p in parameters),
    )


def _make_rows(
    module: Module, path: str, depth: int, visited_ids: set[int]
) -> Iterator[tuple[Module, SummaryRow]]:
    visited_ids.add(id(module))
    parameter_count = sum(p.size for p in module.parameters())
    yield module, SummaryRow(path, describe_layer(module), parameter_count, depth)
    for name, child in module.named_children():
        if id(child) not in visited_ids:
            yield from _make_rows(
                child, f"{path}.{name}" if depth else name, depth + 1, visited_ids
            )


def _make_recording_hook(row: SummaryRow) -> Callable[[Module, object, object], None]:
    """Return a forward hook that records the current thread's calls in `row`."""
    thread_id = get_ident()

    def record_call(module: Module, args: object, output: object) -> None:
        if get_ident() == thread_id:
            if not row.calls:
                row.shape = _get_shapes(output)
            row.calls += 1

    return record_call


def _get_shapes(output: object) -> object:
    if isinstance(output, dict):
        return {key: _get_shapes(item) for key, item in output.items()}
    if isinstance(output, tuple | list):
        return [_get_shapes(item) for item in output]
    return getattr(output, "shape", None)


def _format_html_cells(tag: str, cells: Sequence[str]) -> str:
    return "".join(
        f'<{tag} style="text-align:{alignment};white-space:pre">{html.escape(cell)}</{tag}>'
        for alignment, cell in zip(_ALIGNMENTS, cells, strict=True)
    )
