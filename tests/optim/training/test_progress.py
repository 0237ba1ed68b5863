"""The progress bar."""

from optim import stop

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


def test_progress_bar_shows_latest_metrics_and_stop_reason(capsys):
    history = run_fit(
        *make_model_and_optimizer(),
        epochs=9,
        validation=(X, Y),
        stop=stop.after_epochs(3),
        progress=True,
    )
    output = capsys.readouterr()
    assert (
        "epoch 3/3" in output.err
        and f"val: loss {history['validation_loss'][-1]:.3g}" in output.err
    )
    assert "Stopped by after_epochs(3)" in output.err and not output.out
    run_fit(*make_model_and_optimizer(), epochs=1)
    assert capsys.readouterr() == ("", "")


def test_progress_bar_needs_no_thread(monkeypatch, capsys):
    def raise_as_in_pyodide(*args):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("tqdm.std.TMonitor", raise_as_in_pyodide)
    monkeypatch.setattr("tqdm.auto.tqdm.monitor", None)
    run_fit(*make_model_and_optimizer(), epochs=1, progress=True)  # a warning would raise
    assert "epoch 1/1" in capsys.readouterr().err
