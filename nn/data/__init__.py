"""Data preparation: batching, splitting, standardization, encoding, augmentation and features.

The functions take arrays, lists and DataFrames, and return NumPy arrays. None is differentiable.
"""

from . import augment, features
from .batching import Batches, batches, split
from .encoding import one_hot, pad_sequences
from .standardization import Standardizer

__all__ = [
    "Batches",
    "Standardizer",
    "augment",
    "batches",
    "features",
    "one_hot",
    "pad_sequences",
    "split",
]
