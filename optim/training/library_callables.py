"""Recognition of this library's own functions and wrappers, by identity.

A name or a module path would not do: both change when code is moved, and wrappers copy them.
"""

from __future__ import annotations

from functools import cache, partial
from inspect import isfunction
from pkgutil import resolve_name

import numpy as np

import autograd_core as ag

from .. import file_format, schedules


def find_library_fingerprint(obj: object) -> str | None:
    """Return the fixed fingerprint of a library function or method, or None for anything else."""
    return _index_library_functions().get(id(getattr(obj, "__func__", obj)))


def find_wrapper_fingerprint(obj: object) -> str | None:
    """Return the fixed fingerprint of a result of `ag.recompute`, `ag.fused` or `ag.define_op`."""
    template = _index_wrappers().get(_get_implementation(obj))
    if template is None:
        return None
    if is_user_op(obj):
        return template.format(name=getattr(obj, "name"))  # noqa: B009
    wrapped = getattr(obj, "__wrapped__", None)
    name = getattr(wrapped, "__name__", file_format.RECOMPUTED_MODULE_NAME)
    return template.format(name=name.lstrip("_"))


def is_user_op(obj: object) -> bool:
    """Return whether `obj` is a result of `ag.define_op`."""
    return type(obj) in _index_wrappers() and not isinstance(obj, partial)


@cache
def _index_library_functions() -> dict[int, str]:
    fingerprints = {
        id(schedules.compute_step_decay): f"{file_format.STEP_SCHEDULE_NAME}()",
        id(schedules.compute_cosine_decay): f"{file_format.COSINE_SCHEDULE_NAME}()",
        id(schedules.compute_warmup): f"{file_format.WARMUP_SCHEDULE_NAME}()",
    }
    for namespace_name, namespace_fingerprints in file_format.LIBRARY_FUNCTIONS.items():
        namespace = resolve_name(namespace_name)
        for fingerprint in namespace_fingerprints:
            fingerprints[id(getattr(namespace, fingerprint.partition("(")[0]))] = fingerprint
    return fingerprints


@cache
def _index_wrappers() -> dict[object, str]:
    """Map the code or class that all results of one engine function share to their template."""

    def return_argument(x: np.ndarray) -> np.ndarray:
        return x

    samples = {
        file_format.RECOMPUTED_FUNCTION: ag.recompute(return_argument),
        file_format.FUSED_FUNCTION: ag.fused(return_argument),
        file_format.USER_OP: ag.define_op(return_argument, None),
        file_format.ELEMENTWISE_USER_OP: ag.define_op(return_argument, None, elementwise=True),
    }
    return {_get_implementation(sample): template for template, sample in samples.items()}


def _get_implementation(obj: object) -> object:
    return obj.__code__ if isfunction(obj) else type(obj)
