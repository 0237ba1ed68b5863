"""`Playground`: notebook widgets that control an `Experiment`."""

from __future__ import annotations

import csv
import html
import io
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from types import ModuleType
from typing import Any

from autograd_core.typing import ArrayLike
from autograd_core.utils.optional_imports import import_optional

from .csv_input import Labels, parse_points
from .experiment import (
    ACTIVATIONS,
    DATASETS,
    FEATURES,
    FIGURE_SIZE,
    OPTIMIZERS,
    PENALTIES,
    Experiment,
    Settings,
)

USER_DATA_NAME = "your own"
LEARNING_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
DATA_CONTROLS, NETWORK_CONTROLS = ("data", "points", "noise"), ("layers", "units", "activation")
LIVE_CONTROLS = ("rate", "penalty", "strength")  # changing these does not restart training
USAGE_MESSAGE = "Press ▶ to train, and ■ to start again from new weights."
DIVERGED_MESSAGE = "<b>Diverged.</b> Lower the learning rate, and press ■ to start again."


class Playground:
    """A notebook widget with controls, a live decision boundary and loss curves.

    Args:
        x: Points of shape (n, 2). The default is a synthetic data set.
        y: Their labels, as numbers or strings.
        **settings: The initial values of the controls: fields of `Settings`.

    Attributes:
        experiment: The `Experiment` that is displayed.

    Raises:
        ValueError: If the points, the labels or a setting is invalid.
    """

    def __init__(
        self, x: ArrayLike | None = None, y: Labels | None = None, **settings: Any
    ) -> None:
        self.experiment = Experiment(x, y, **settings)
        self._user_data = (
            None if self.experiment.is_synthetic else (self.experiment.x, self.experiment.y)
        )
        self._figure = import_optional("matplotlib.figure").Figure(figsize=FIGURE_SIZE, dpi=100)
        widgets = import_optional("ipywidgets")
        self.controls = _create_controls(widgets, self.experiment.settings)
        self.features = _create_feature_checkboxes(widgets, self.experiment.settings)
        # The timer runs in the browser, so training ends when the page is closed.
        self.play = widgets.Play(max=10**9, interval=80, show_repeat=False)
        self.upload = widgets.FileUpload(accept=".csv,.tsv,.txt", description="Upload CSV")
        self.message, self.image = widgets.HTML(), widgets.Image(format="png")
        self.widget = self._create_layout(widgets)
        if self._user_data:
            self._select_user_data()
        self._applied_values = self._read_controls()
        self._register_handlers()
        self._refresh_display()

    def _create_layout(self, widgets: ModuleType) -> Any:
        def make_row(*children: object) -> Any:
            return widgets.HBox(children, layout={"flex_flow": "row wrap"})

        def make_column(title: str, names: tuple[str, ...], *extra_children: object) -> Any:
            controls = [self.controls[name] for name in names]
            return widgets.VBox([widgets.HTML(f"<b>{title}</b>"), *controls, *extra_children])

        self.image.layout = {"max_width": "900px", "width": "100%"}
        columns = make_row(
            make_column("Data", DATA_CONTROLS, self.upload),
            make_column("Network", NETWORK_CONTROLS),
            make_column("Learning", ("rule", *LIVE_CONTROLS)),
        )
        features = make_row(widgets.HTML("<b>Features</b>&ensp;"), *self.features.values())
        return widgets.VBox([columns, features, make_row(self.play, self.message), self.image])

    def _register_handlers(self) -> None:
        for control in (*self.controls.values(), *self.features.values()):
            control.observe(partial(self._handle_change, self._apply_controls), "value")
        self.play.observe(partial(self._handle_change, self._handle_tick), "value")
        self.upload.observe(partial(self._handle_change, self._handle_upload), "value")

    def _handle_change(self, action: Callable[[], None], _change: object) -> None:
        """Run `action` and display any error, which ipywidgets would only write to a log."""
        try:
            action()
        except (ValueError, csv.Error) as error:
            self._pause_playback()
            self.message.value = f"&ensp;<b>Error: {html.escape(str(error))}.</b>"
        else:
            self._refresh_display()

    def _read_controls(self) -> dict[str, Any]:
        values = {name: control.value for name, control in self.controls.items()}
        return values | {"features": [name for name, box in self.features.items() if box.value]}

    def _apply_controls(self) -> None:
        """Update the experiment, and keep its points and weights if the change allows it."""
        values = self._read_controls()
        user_data = self._user_data if values["data"] == USER_DATA_NAME else None
        changed = {name for name in values if values[name] != self._applied_values.get(name)}
        settings = {**values, "data": Settings.data} if user_data else values
        if changed & {*DATA_CONTROLS}:
            self.experiment = Experiment(*user_data or (), **settings)
        else:
            self.experiment.settings = Settings(**settings)
            if changed - {*LIVE_CONTROLS}:
                self.experiment.restart()
        self._applied_values = values

    def _handle_tick(self) -> None:
        self._apply_controls()
        if self.play.value == 0:  # the stop button
            self.experiment.restart()
        elif self.experiment.train().has_diverged:
            self._pause_playback()

    def _pause_playback(self) -> None:
        trait = "playing" if self.play.has_trait("playing") else "_playing"  # ipywidgets 8 or 7
        setattr(self.play, trait, False)

    def _handle_upload(self) -> None:
        files = self.upload.value  # a tuple in ipywidgets 8, and a dict by file name in 7
        for file in files.values() if isinstance(files, dict) else files:
            self._user_data = parse_points(bytes(file["content"]).decode("utf-8-sig"))
            self._applied_values.pop("data", None)  # so that the points count as changed
            self._select_user_data()
            self._apply_controls()

    def _select_user_data(self) -> None:
        menu = self.controls["data"]
        if USER_DATA_NAME not in menu.options:
            menu.options = [*DATASETS, USER_DATA_NAME]
        menu.value = USER_DATA_NAME

    def _refresh_display(self) -> None:
        for name in ("points", "noise"):
            self.controls[name].disabled = not self.experiment.is_synthetic
        png = io.BytesIO()
        self.experiment.plot(self._figure).savefig(
            png, format="png", pil_kwargs={"compress_level": 1}
        )
        self.image.value = png.getvalue()
        self.message.value = (
            f"&ensp;{DIVERGED_MESSAGE if self.experiment.has_diverged else USAGE_MESSAGE}"
        )

    def _ipython_display_(self) -> None:
        # ipywidgets 7 and 8 implement different display protocols, and `display` supports both.
        import_optional("IPython.display", "ipython").display(self.widget)


def _create_controls(widgets: ModuleType, settings: Settings) -> dict[str, Any]:
    values = asdict(settings)

    def make_common_kwargs(name: str) -> dict[str, Any]:
        return {"description": name, "value": values[name], "layout": {"width": "290px"}}

    menus: dict[str, Any] = {
        "data": DATASETS,
        "activation": ACTIVATIONS,
        "rule": OPTIMIZERS,
        "penalty": PENALTIES,
    }
    sliders: dict[str, Any] = {
        "points": (20, 40, 100, 300, 1000),
        "noise": (0, 0.05, 0.1, 0.2, 0.3, 0.5),
        "layers": range(7),
        "units": (1, 2, 3, 4, 6, 8, 12, 16, 32, 64),
        "rate": LEARNING_RATES,
        "strength": LEARNING_RATES[:7],
    }
    controls = {
        name: widgets.Dropdown(options=list(menus[name]), **make_common_kwargs(name))
        for name in menus
    }
    for name, choices in sliders.items():
        options = sorted({*choices, values[name]})
        controls[name] = widgets.SelectionSlider(
            options=options, continuous_update=False, **make_common_kwargs(name)
        )
    return controls


def _create_feature_checkboxes(widgets: ModuleType, settings: Settings) -> dict[str, Any]:
    style = {"indent": False, "layout": {"width": "80px"}}
    return {
        name: widgets.Checkbox(name in settings.features, description=name, **style)
        for name in FEATURES
    }
