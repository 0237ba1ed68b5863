"""`Playground`, driven through its controls as a browser would drive them."""

import subprocess
import sys
from datetime import datetime

import ipywidgets

from optim.playground import Playground
from optim.playground.experiment import (
    RECORD_INTERVAL,
)

from .samples import CSV_TEXT

IS_IPYWIDGETS_7 = ipywidgets.__version__.startswith("7.")
PLAYING_TRAIT = "_playing" if IS_IPYWIDGETS_7 else "playing"
DISPLAY_SCRIPT = """
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell = InteractiveShell.instance()
shell.display_formatter.active_types = shell.display_formatter.format_types  # as in a kernel
with capture_output() as captured:
    shell.run_cell("from optim.playground import Playground; Playground()").raise_error()
print([mime_type for output in captured.outputs for mime_type in output.data])
"""


def upload_file(playground, content):
    if IS_IPYWIDGETS_7:
        playground.upload.metadata, playground.upload.data = [{"name": "a.csv"}], [content]
        playground.upload._counter += 1
        return
    file = {
        "name": "a.csv",
        "type": "text/csv",
        "size": len(content),
        "last_modified": datetime.now(),
    }
    playground.upload.value = [{**file, "content": memoryview(content)}]


def test_last_expression_of_a_cell_displays_one_widget(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    # A shell replaces `__main__` and registers global hooks, so it runs in its own process.
    output = subprocess.check_output([sys.executable, "-c", DISPLAY_SCRIPT], text=True)
    assert output.count("application/vnd.jupyter.widget-view+json") == 1


def test_play_trains_and_stop_restarts():
    playground = Playground()
    before = playground.image.value
    playground.play.value += 1
    assert playground.experiment.steps == RECORD_INTERVAL
    assert playground.image.value != before
    playground.play.value = 0
    assert playground.experiment.steps == 0


def test_learning_rate_changes_live_and_network_restarts_on_same_points():
    playground = Playground()
    points = playground.experiment.x
    playground.play.value += 1
    playground.controls["rate"].value = 0.1
    playground.play.value += 1
    assert (playground.experiment.steps, playground.experiment.optimizer.lr) == (
        2 * RECORD_INTERVAL,
        0.1,
    )
    playground.controls["units"].value = 3
    assert playground.experiment.steps == 0
    assert playground.experiment.model.parameters()[0].shape == (3, 2)
    assert playground.experiment.x is points


def test_divergence_stops_playback_and_is_displayed():
    playground = Playground(activation="square", layers=4, rule="SGD", rate=10)
    playground.play.set_trait(PLAYING_TRAIT, True)
    playground.play.value += 1
    assert not getattr(playground.play, PLAYING_TRAIT)
    assert "Diverged" in playground.message.value


def test_rejected_change_is_applied_once_valid():
    playground = Playground(features=["x1"])
    playground.features["x1"].value = False
    assert "at least one feature" in playground.message.value
    playground.controls["data"].value = "spirals"
    playground.features["x2"].value = True
    assert len(playground.experiment.classes) == 3


def test_invalid_upload_shows_escaped_error_and_keeps_points():
    playground = Playground()
    upload_file(playground, CSV_TEXT.encode("utf-8-sig"))
    assert playground.controls["data"].value == "your own"
    upload_file(playground, b"1,2,a\n<b>,2,a\n")
    assert "line 2" in playground.message.value
    assert "&lt;b&gt;" in playground.message.value
    assert playground.experiment.classes.tolist() == ["cat", "dog"]
