"""Interactive training of a classifier on 2-D data. It needs matplotlib and ipywidgets."""

from .experiment import Experiment, Settings
from .widgets import Playground

__all__ = ["Experiment", "Playground", "Settings"]
