"""The built-in layers, one module per family. `nn` exports their classes."""

__all__ = [
    "activations",
    "containers",
    "convolution",
    "dropout",
    "linear",
    "normalization",
    "pooling",
    "recurrent",
    "recurrent_cells",
    "reshape",
]
