"""Fingerprints: descriptions of a run's configuration that are the same in every process.

They are stored in checkpoints, so their text is part of the format in `file_format.py`.

What a user's function computes is compared by `probe.py`. A checkpoint without probe results has
legacy fingerprints instead, with the constants in a function's bytecode: `is_legacy` selects those.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable
from functools import partial
from inspect import getclosurevars, isfunction, ismethod
from types import FunctionType, MethodType

import numpy as np

from autograd_core import Tensor
from nn import Module, Sequential
from nn.data import Batches
from nn.data.conversion import iterate_row_chunks

from .. import file_format
from ..hyperparameters import NUMBER_TYPES, get_hyperparameters, get_public_attributes, is_numeric
from ..parameter_groups import ParameterGroup
from .data_source import DataSource
from .library_callables import find_library_fingerprint, find_wrapper_fingerprint, is_user_op
from .reporting.metric_accumulator import get_callable_name
from .run import Run

Config = dict[str, object]  # the values are JSON-serializable
_HASH_MODULUS = 2**32 - 5  # a prime


def fingerprint_run(run: Run, is_legacy: bool = False) -> Config:
    """Describe the model, loss, penalty and optimizer, with their current hyperparameters."""
    config = _fingerprint_model(run.model, is_legacy)
    config[file_format.LOSS_KEY] = fingerprint_object(run.loss, is_legacy)
    config[file_format.PENALTY_KEY] = fingerprint_object(run.penalty, is_legacy)
    config[file_format.OPTIMIZER_KEY] = type(run.rule).__name__
    paths = {id(parameter): path for path, parameter in run.model.named_parameters()}
    for index, group in enumerate(run.optimizer.param_groups):
        config |= _fingerprint_group(group, index, paths, is_legacy)
    for key, (owner, name) in find_saved_attributes(run).items():
        config[key] = to_json_value(getattr(owner, name))
    return config | file_format.USER_OP_LOSS_CONFIG if is_user_op(run.loss) else config


def find_saved_attributes(run: Run) -> dict[str, tuple[object, str]]:
    """Return the owner and name of each attribute that a checkpoint saves and restores."""
    attributes = run.changeable() | {file_format.BATCH_SIZE_KEY: (run, "batch_size")}
    # An op's attributes are internal to the engine, not hyperparameters.
    return {
        key: (owner, name) for key, (owner, name) in attributes.items() if not is_user_op(owner)
    }


def _fingerprint_model(model: Module, is_legacy: bool) -> Config:
    config: Config = {file_format.MODEL_KEY: " ".join(repr(model).split())}
    config |= {key: f"{x.dtype}{list(x.shape)}" for key, x in model.state_dict().items()}
    for path, module in model.named_modules():
        for index, layer in enumerate(module if isinstance(module, Sequential) else ()):
            key = file_format.LAYER_KEY.format(path=f"{path}.{index}" if path else index)
            is_module = isinstance(layer, Module)
            config[key] = (
                get_callable_name(layer) if is_module else fingerprint_object(layer, is_legacy)
            )
    if not is_legacy and (paths := [path for path, m in model.named_modules() if not m.training]):
        config[file_format.EVALUATION_MODE_KEY] = paths
    return config


def _fingerprint_group(
    group: ParameterGroup, group_index: int, paths: dict[int, str], is_legacy: bool
) -> Config:
    values = {
        "params": [paths.get(id(p), p.shape) for p in group.parameters],
        "lr": _fingerprint_learning_rate(group, is_legacy),
        **group.hyperparameters,
    }
    return {
        file_format.GROUP_KEY.format(name=name, group_index=group_index): to_json_value(value)
        for name, value in values.items()
    }


def _fingerprint_learning_rate(group: ParameterGroup, is_legacy: bool) -> str | float:
    if not group.schedule:
        return group.get_learning_rate()
    function = group.schedule.function
    return file_format.SCHEDULE.format(
        fingerprint=fingerprint_object(function, is_legacy), initial_lr=function(0)
    )


def fingerprint_callback(callback: object) -> str:
    """A callback has side effects, so it cannot be probed, and is described by its constants."""
    fingerprint = f"{fingerprint_object(callback, is_legacy=True)} {get_hyperparameters(callback)}"
    is_user_function = hasattr(callback, "__code__") and not find_library_fingerprint(callback)
    # From Python 3.14, small integers are operands of an instruction instead of constants.
    instructions = dis.get_instructions(callback) if is_user_function else ()  # type: ignore[arg-type]
    integers = [op.argval for op in instructions if op.opname == "LOAD_SMALL_INT"]
    return f"{fingerprint} {integers}" if integers else fingerprint


def to_json_value(value: object) -> object:
    """Return `value` as JSON would restore it, but NaN as a string, which equals itself."""
    if isinstance(value, tuple | list):
        return [to_json_value(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if value == value else file_format.NAN


# ---- Functions and other objects ----


def fingerprint_object(obj: object, is_legacy: bool = False) -> str:
    """Describe a function or a value without memory addresses."""
    if isinstance(obj, Tensor):
        is_trainable = obj.requires_grad
        return file_format.TRAINABLE_TENSOR if is_trainable else fingerprint_object(obj.numpy())
    if isinstance(obj, np.ndarray | np.generic):
        return str(obj.tolist())
    if not callable(obj):
        is_literal = isinstance(obj, str | None) or is_numeric(obj)
        return repr(obj) if is_literal else type(obj).__name__
    return (
        find_library_fingerprint(obj)
        or find_wrapper_fingerprint(obj)
        or _format_callable(obj, is_legacy)
    )


def _format_callable(obj: object, is_legacy: bool) -> str:
    name = get_callable_name(obj).lstrip("_")
    if isinstance(obj, partial):
        fingerprint = find_library_fingerprint(obj.func) or find_wrapper_fingerprint(obj.func)
        name = fingerprint.partition("(")[0] if fingerprint else name
        values = [*obj.args, *obj.keywords.values()]
    elif isfunction(obj) or ismethod(obj):
        if not is_legacy:
            return file_format.USER_FUNCTION
        values = _find_function_constants(obj)
    else:  # its numeric attributes are compared separately, as hyperparameters
        values = [x for x in get_public_attributes(obj).values() if isinstance(x, str | Tensor)]
    return f"{name}({', '.join([fingerprint_object(value, is_legacy) for value in values])})"


def _find_function_constants(function: FunctionType | MethodType) -> list[object]:
    """Return the numbers that a function contains or reads, except variables that it assigns.

    A lambda has no name of its own, so the global and attribute names that it uses count too.
    """
    code, closure = function.__code__, getclosurevars(function)
    accesses = [(op.opname, op.argval) for op in dis.get_instructions(code)]
    read_only_values = [
        value
        for scope, variables in (("DEREF", closure.nonlocals), ("GLOBAL", closure.globals))
        for name, value in variables.items()
        if (f"LOAD_{scope}", name) in accesses and (f"STORE_{scope}", name) not in accesses
    ]
    keyword_defaults = getattr(function, "__kwdefaults__", None) or {}
    defaults = *(function.__defaults__ or ()), *keyword_defaults.values()
    values = *code.co_consts, *defaults, *read_only_values
    names = code.co_names if code.co_name == "<lambda>" else ()
    return [*names, *[value for value in values if isinstance(value, NUMBER_TYPES)]]


# ---- Data ----


def fingerprint_data(source: DataSource | None, is_legacy: bool = False) -> str | None:
    """Describe a data set well enough to detect a different one. A loader is not iterated."""
    if source is None:
        return None
    batches = source.batches
    if source.array_batches is not None:
        return fingerprint_arrays(source.array_batches.arrays)
    if isinstance(batches, Batches):
        return fingerprint_arrays(batches.arrays) + file_format.BATCH_OPTIONS.format(
            batch_size=batches.batch_size,
            shuffle=batches.shuffle,
            drop_last=batches.drop_last,
            transform=fingerprint_object(batches.transform, is_legacy),
        )
    if not source.is_loader:
        return fingerprint_arrays(array for batch in source for array in batch)
    fingerprint = file_format.LOADER.format(
        class_name=type(batches).__name__,
        batch_count=source.count_batches() or file_format.UNKNOWN_BATCH_COUNT,
    )
    if is_legacy or not (arrays := _find_loader_arrays(batches)):
        return fingerprint
    return fingerprint + file_format.LOADER_ARRAYS.format(checksum=_sum_element_hashes(arrays))


def _find_loader_arrays(loader: object) -> list[np.ndarray]:
    """Return the numeric arrays in the public attributes of a loader, and of its `dataset`."""
    attributes = get_public_attributes(loader)
    values = [*attributes.values(), *get_public_attributes(attributes.get("dataset")).values()]
    items = [item for value in values for item in (value if type(value) is tuple else [value])]
    return [
        item
        for item in items
        if isinstance(item, np.ndarray) and item.dtype.kind in "fiub" and item.ndim and item.size
    ]


def _sum_element_hashes(arrays: Iterable[np.ndarray]) -> int:
    """Return a checksum that does not depend on order, since a loader may shuffle in place."""
    total = 0
    for array in arrays:
        for _, chunk in iterate_row_chunks(array):
            bits = chunk.astype(np.float64).view(np.uint64)
            total += int((bits % np.uint64(_HASH_MODULUS)).sum())
    return total % _HASH_MODULUS


def fingerprint_arrays(arrays: Iterable[np.ndarray]) -> str:
    import zlib

    checksum = size = 0
    for array in arrays:
        size += array.size
        checksum = zlib.crc32(repr(array.shape).encode(), checksum)
        for _, chunk in iterate_row_chunks(array):
            # As float64, so that the dtype makes no difference.
            checksum = zlib.crc32(chunk.astype(np.float64, order="C").data, checksum)
    return file_format.ARRAYS.format(size=size, checksum=checksum)
