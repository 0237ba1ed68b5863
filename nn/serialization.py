"""Saving and loading weights as safetensors, a format that runs no code when it is loaded."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, Protocol, TypeVar, overload

import numpy as np

from autograd_core import Tensor
from autograd_core.typing import ArrayLike

from .module import Module
from .state.loading import LoadResult

PathLike = str | os.PathLike[str]
NamedArrays = dict[str, np.ndarray]

FORMAT_VERSION = 1
VERSION_KEY = "autograd_core.version"
CHECKPOINT_KEY = "autograd_core.checkpoint"
CHECKSUM_KEY = "autograd_core.crc32"

_REPLACE_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 1, 2, 5)  # in seconds

_NUMPY_DTYPE_CODES = frozenset("BOOL F16 F32 F64 I8 I16 I32 I64 U8 U16 U32 U64".split())


class Stateful(Protocol):
    """An object with a state dict, such as a module or an optimizer."""

    def state_dict(self) -> NamedArrays: ...
    def load_state_dict(self, state: NamedArrays, /) -> object: ...


StatefulT = TypeVar("StatefulT", bound=Stateful)


def save(model: Stateful | Mapping[str, ArrayLike], path: PathLike) -> None:
    """Write a `state_dict` to a safetensors file. A failed save leaves an existing file intact.

    Args:
        model: A module, an optimizer, or a dict of arrays by name.
        path: The output file. Missing directories are created.

    Raises:
        TypeError: If `model` has no `state_dict`, and is not a dict of numeric arrays.
        OSError: If the file cannot be written.
    """
    if isinstance(model, Mapping) and not hasattr(model, "state_dict"):
        write_arrays(path, {key: _convert_to_array(key, value) for key, value in model.items()})
    else:
        _check_has_state_dict("save", model)
        write_arrays(path, model.state_dict())


@overload
def load(model: StatefulT, path: PathLike, strict: Literal[True] = True) -> StatefulT: ...
@overload
def load(model: Module, path: PathLike, strict: Literal[False]) -> LoadResult: ...
def load(model: Stateful, path: PathLike, strict: bool = True) -> Stateful | LoadResult:
    """Load a safetensors file into a model. On an error, nothing is changed.

    Args:
        model: A module or an optimizer.
        path: A file that `read_state_dict` accepts.
        strict: Require identical keys. If False, only the matching keys of a module are loaded.

    Returns:
        `model`, since every key matched. With `strict=False`, the result of `load_state_dict`
        instead, which has `missing_keys` and `unexpected_keys`.

    Raises:
        TypeError: If `model` has no `state_dict`, or is not a module although `strict` is False.
        ValueError: If the file is invalid, or does not match the model.
    """
    _check_has_state_dict("load", model)
    if not strict and not isinstance(model, Module):
        raise TypeError(f"load: strict=False requires a Module, not a {type(model).__name__}")
    arrays, aliases = _read_weights(path)
    if aliases:
        arrays |= {key: aliases[key] for key in model.state_dict() if key in aliases}
    try:
        if not strict and isinstance(model, Module):
            return model.load_state_dict(arrays, strict=False)
        model.load_state_dict(arrays)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    return model


def read_state_dict(path: PathLike) -> NamedArrays:
    """Return the arrays of a safetensors file by name, for example to rename them before a load.

    Args:
        path: A file from `save` or from PyTorch's `safetensors.torch`, or a checkpoint of `fit`.
            From a checkpoint, the best weights are read if it has any, and otherwise the latest.

    Raises:
        ValueError: If the file is truncated or corrupt, or has a newer format version.
    """
    arrays, aliases = _read_weights(path)
    return arrays | aliases


def _read_weights(path: PathLike) -> tuple[NamedArrays, NamedArrays]:
    """Return the stored arrays, and the shared ones under the aliases in PyTorch's metadata."""
    arrays, metadata = read_arrays(path)
    if CHECKPOINT_KEY in metadata:
        return get_section(arrays, "best") or get_section(arrays, "model"), {}
    if VERSION_KEY in metadata:
        return arrays, {}
    return arrays, {
        alias: arrays[key]
        for alias, key in metadata.items()
        if key in arrays and alias not in arrays
    }


def _convert_to_array(key: object, value: ArrayLike) -> np.ndarray:
    array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    if not isinstance(key, str) or array.dtype.kind not in "fiub":
        raise TypeError(
            f"save takes numeric arrays with string keys, but key {key!r} has a "
            f"{type(value).__name__}. Save each state_dict to its own file"
        )
    return array


def get_section(arrays: NamedArrays, name: str) -> NamedArrays:
    """Return the arrays whose keys start with "`name`/", without that prefix."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def write_arrays(
    path: PathLike, arrays: NamedArrays, metadata: Mapping[str, str] | None = None
) -> None:
    """Write a safetensors file atomically, by renaming a temporary file in the same directory."""
    import shutil

    import safetensors.numpy

    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    checksum = _compute_checksum(arrays)
    content = safetensors.numpy.save(
        arrays, {VERSION_KEY: str(FORMAT_VERSION), **(metadata or {}), CHECKSUM_KEY: checksum}
    )
    output_path = prepare_output_path(path)
    temporary_path = os.path.join(os.path.dirname(output_path), f".{os.urandom(6).hex()}.partial")
    try:
        with open(temporary_path, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(output_path, temporary_path)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # otherwise a power failure could leave an empty file
        _replace_file(temporary_path, output_path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary_path)


def _replace_file(source_path: str, output_path: str) -> None:
    """Rename with retries: Windows denies it while a process such as a scanner has a file open."""
    for delay in _REPLACE_RETRY_DELAYS:
        with suppress(PermissionError):
            return os.replace(source_path, output_path)
        time.sleep(delay)
    try:
        os.replace(source_path, output_path)
    except PermissionError as error:
        raise PermissionError(
            f"{output_path} could not be replaced within {sum(_REPLACE_RETRY_DELAYS):.0f} seconds. "
            "Close the program that has it open, or save to another path"
        ) from error


def _compute_checksum(arrays: NamedArrays) -> str:
    """Return the CRC-32 of the arrays' little-endian bytes, in the order of their keys."""
    import zlib

    checksum = 0
    for _, array in sorted(arrays.items()):
        stored_array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        checksum = zlib.crc32(stored_array.ravel().data, checksum)
    return f"{checksum:08x}"


def prepare_output_path(path: PathLike) -> str:
    """Resolve `path`, create its directory, and return it. Raise OSError if it is not writable."""
    resolved_path = os.path.realpath(os.path.expanduser(path))
    if os.path.exists(resolved_path) and not os.path.isfile(resolved_path):
        raise OSError(f"{path} is not a file: pass a file name such as model.safetensors")
    directory = os.path.dirname(resolved_path)
    os.makedirs(directory, exist_ok=True)
    for existing_path in filter(os.path.exists, (directory, resolved_path)):
        if not os.access(existing_path, os.W_OK):
            raise PermissionError(f"{path} cannot be saved: {existing_path} is read-only")
    return resolved_path


def read_arrays(path: PathLike) -> tuple[NamedArrays, dict[str, str]]:
    """Return the arrays and the metadata of a safetensors file. Verify its checksum, if any."""
    import safetensors

    path = os.path.expanduser(path)
    try:
        # `safe_open` alone would report any inaccessible path as a missing file.
        with open(path, "rb") as raw_file, safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format_version(path, metadata)
            dtype_codes = {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
            arrays = _decode_bfloat16(raw_file.read()) if "BF16" in dtype_codes.values() else {}
            for key, dtype_code in dtype_codes.items():
                if dtype_code in _NUMPY_DTYPE_CODES:
                    arrays[key] = file.get_tensor(key)
                elif key not in arrays:
                    raise ValueError(
                        f"{key} in {path} has the unsupported dtype {dtype_code}: "
                        "save it as float32"
                    )
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is truncated, or is not a safetensors file ({error}). From PyTorch, write it "
            "with safetensors.torch.save_file(model.state_dict(), path), not torch.save"
        ) from None
    checksum = metadata.pop(CHECKSUM_KEY, None)
    if checksum is not None and checksum != _compute_checksum(arrays):
        raise ValueError(
            f"{path} is corrupt: its arrays do not match its checksum. Restore it from a copy. If "
            f"you edited it on purpose, remove {CHECKSUM_KEY!r} from its metadata"
        )
    return arrays, metadata


def _check_format_version(path: str, metadata: Mapping[str, str]) -> None:
    if metadata.get(VERSION_KEY, str(FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {metadata[VERSION_KEY]}, but this autograd-core reads "
            f"version {FORMAT_VERSION}: upgrade it"
        )


def _decode_bfloat16(content: bytes) -> NamedArrays:
    """Return the bfloat16 arrays of a file as float32. NumPy has no bfloat16 dtype."""
    import safetensors

    arrays = {}
    for key, tensor in safetensors.deserialize(content):
        if tensor["dtype"] == "BF16":  # the upper 16 bits of a float32
            bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
            arrays[key] = bits.view(np.float32).reshape(tensor["shape"])
    return arrays


def _check_has_state_dict(function_name: str, model: object) -> None:
    if not hasattr(model, "state_dict"):
        raise TypeError(
            f"{function_name}(model, path) takes the model first, not a {type(model).__name__}"
        )
