"""The progress bar of `fit`: text in a terminal, and a widget in a notebook that has ipywidgets."""

from __future__ import annotations

import math
import sys
import warnings
from typing import Any

from .history import VALIDATION_PREFIX
from .run import Run

REFRESH_SECONDS = 0.1
LOG_REFRESH_SECONDS = 10.0  # a log file keeps every refresh


class ProgressBar:
    """One bar for the whole run. It counts epochs, and advances within a long one."""

    def __init__(self, run: Run, max_epochs: int | None, is_enabled: bool) -> None:
        self.run = run
        if is_enabled and run.epoch:
            print(f"Resuming from the checkpoint of epoch {run.epoch}.", file=sys.stderr)
        self._bar = _create_tqdm(run.epoch, max_epochs) if is_enabled else None
        is_log = is_enabled and not ("ipykernel" in sys.modules or sys.stderr.isatty())
        self._refresh_seconds = LOG_REFRESH_SECONDS if is_log else REFRESH_SECONDS
        self._last_refresh_time = run.seconds

    def refresh_bar(self, epoch_fraction: float = 0.0, force: bool = False) -> None:
        """Redraw if the interval has passed. `epoch_fraction` is the current epoch's progress."""
        run, bar = self.run, self._bar
        if bar is None:
            return
        if not force and run.seconds <= self._last_refresh_time + self._refresh_seconds:
            return
        self._last_refresh_time = run.seconds
        bar.set_description_str(str(run.epoch + 1 if epoch_fraction else run.epoch), refresh=False)
        bar.n = min(run.epoch + epoch_fraction, bar.total or math.inf)
        bar.set_postfix_str(_format_metrics(run))

    def close_bar(self) -> None:
        if self._bar is None:
            return
        history = self.run.history
        if history.stopped not in (None, "interrupted"):
            self._bar.total = self.run.epoch  # a notebook shows an unfinished bar in red
        self.refresh_bar(force=True)
        self._bar.close()
        if history.stopped not in (None, "epochs", "interrupted"):
            message = f"Stopped by {history.stopped}."
            if history.best_epoch:
                message += f" The model has the weights of epoch {history.best_epoch}."
            print(message, file=sys.stderr)


def _format_metrics(run: Run) -> str:
    """To fit on one line, metrics other than the loss are shown for validation only, if any."""
    latest = [f"{name} {values[-1]:.3g}" for name, values in run.history.items() if values]
    validation = [x.removeprefix(VALIDATION_PREFIX) for x in latest if VALIDATION_PREFIX in x]
    if validation:
        return f"{latest[0]}, val: {', '.join(validation)}"
    return ", ".join(latest) or f"loss {run.batch_loss:.3g}"


def _create_tqdm(initial_epoch: int, max_epochs: int | None) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # tqdm then falls back to text
        from tqdm.auto import tqdm

    class UnmonitoredBar(tqdm):
        # `refresh_bar` does all redrawing, and tqdm warns where it cannot start its monitor thread.
        monitor_interval = 0

    bar_format, total = "epoch {desc}, {elapsed}{postfix}", None
    if max_epochs:
        bar_format = "epoch {desc}/{total} |{bar}| {elapsed}<{remaining}{postfix}"
        total = max(max_epochs, initial_epoch)
    return UnmonitoredBar(
        desc=str(initial_epoch),
        total=total,
        initial=initial_epoch,
        bar_format=bar_format,
        dynamic_ncols=True,
    )
