"""Neural networks: modules, layers, losses and penalties, on top of `autograd_core`."""

from typing import TYPE_CHECKING

from autograd_core.utils.lazy_imports import LazyAttributes
from autograd_core.utils.pytorch_hints import make_module_getattr

from . import functional, init
from .layers.activations import (
    ELU,
    GELU,
    Abs,
    LeakyReLU,
    LeCunTanh,
    LogSoftmax,
    Maxout,
    PReLU,
    ReLU,
    Sigmoid,
    Sign,
    SiLU,
    Softmax,
    Softplus,
    Square,
    Tanh,
)
from .layers.containers import MLP, Residual, Sequential
from .layers.convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d
from .layers.dropout import DropConnect, Dropout, Dropout2d, StochasticDepth
from .layers.linear import Embedding, Linear
from .layers.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .layers.pooling import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    FractionalMaxPool2d,
    MaxPool1d,
    MaxPool2d,
)
from .layers.recurrent import GRU, LSTM, RNN
from .layers.recurrent_cells import GRUCell, LSTMCell, RNNCell
from .layers.reshape import Flatten, Identity, Unflatten
from .losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HingeLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from .metrics import accuracy, confusion_matrix, entropy, zero_one_loss
from .module import Module
from .parameter import Buffer, Parameter
from .penalties import L1, L2, ElasticNet, Probe, SparseActivation
from .stateless import functional_call

if TYPE_CHECKING:
    from . import adversarial, data, datasets, plot
    from .model_summary import summary
    from .serialization import load, read_state_dict, save

_lazy_attributes = LazyAttributes(
    __name__,
    submodules=["adversarial", "data", "datasets", "plot"],
    members={
        "load": ".serialization",
        "read_state_dict": ".serialization",
        "save": ".serialization",
        "summary": ".model_summary",
    },
    fallback=make_module_getattr(
        "nn",
        **dict.fromkeys(
            ["ModuleList", "ModuleDict", "ParameterList", "ParameterDict"],
            "use a plain list or dict: a module finds the members in it",
        ),
        utils="see optim.clip_grad_norm, nn.data.pad_sequences and nn.data.batches",
    ),
)
__getattr__ = _lazy_attributes.load_attribute
__dir__ = _lazy_attributes.list_attributes

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "L1",
    "L2",
    "LSTM",
    "MLP",
    "RNN",
    "Abs",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "DropConnect",
    "Dropout",
    "Dropout2d",
    "ElasticNet",
    "Embedding",
    "Flatten",
    "FractionalMaxPool2d",
    "GRUCell",
    "GroupNorm",
    "HingeLoss",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeCunTanh",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Maxout",
    "Module",
    "NLLLoss",
    "PReLU",
    "Parameter",
    "Probe",
    "RNNCell",
    "ReLU",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Sign",
    "Softmax",
    "Softplus",
    "SparseActivation",
    "Square",
    "StochasticDepth",
    "Tanh",
    "Unflatten",
    "accuracy",
    "adversarial",
    "confusion_matrix",
    "data",
    "datasets",
    "entropy",
    "functional",
    "functional_call",
    "init",
    "load",
    "plot",
    "read_state_dict",
    "save",
    "summary",
    "zero_one_loss",
]
