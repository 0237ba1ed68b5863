"""Optimizers, learning-rate schedules, stopping rules, and the training loop `fit`.

Start reading at `algorithms.py`, which holds the optimizers, and `optimizer.py`, their base class.
The subpackage `training` implements `fit`, and `distributed` implements `DataParallel`.
"""

from typing import TYPE_CHECKING

from autograd_core.utils.lazy_imports import LazyAttributes
from autograd_core.utils.pytorch_hints import make_module_getattr

from . import schedules
from .algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, DeltaBarDelta, RMSprop
from .clipping import clip_grad_norm, clip_grad_value
from .distributed.environment import install_launcher_excepthook
from .optimizer import Optimizer

if TYPE_CHECKING:
    from . import stop
    from .distributed.data_parallel import DataParallel
    from .hessian_free import HessianFree
    from .training.api import fit
    from .training.divergence import Diverged
    from .training.history import History
    from .training.run import Run

install_launcher_excepthook()  # does nothing unless mpiexec started this process

_lazy_attributes = LazyAttributes(
    __name__,
    submodules=["stop", "training"],
    members={
        "DataParallel": ".distributed.data_parallel",
        "Diverged": ".training.divergence",
        "HessianFree": ".hessian_free",
        "History": ".training.history",
        "Run": ".training.run",
        "fit": ".training.api",
    },
    fallback=make_module_getattr("optim", lr_scheduler="pass one of optim.schedules as lr="),
)
__getattr__ = _lazy_attributes.load_attribute
__dir__ = _lazy_attributes.list_attributes

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "DataParallel",
    "DeltaBarDelta",
    "Diverged",
    "HessianFree",
    "History",
    "Optimizer",
    "RMSprop",
    "Run",
    "clip_grad_norm",
    "clip_grad_value",
    "fit",
    "schedules",
    "stop",
]
