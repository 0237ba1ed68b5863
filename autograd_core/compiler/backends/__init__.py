"""Backends, which turn a scheduled graph into something that runs. `base` defines the interface."""

from .base import Backend, Executable, KernelDescription

__all__ = ["Backend", "Executable", "KernelDescription"]
