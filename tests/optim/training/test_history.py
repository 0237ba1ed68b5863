"""`History`."""

import nn

from ..helpers import (
    X,
    Y,
    make_model_and_optimizer,
    run_fit,
)


def test_history_plot_has_one_subplot_per_metric(tmp_path):
    import matplotlib

    matplotlib.use("Agg")
    metrics = {"$\\odd$": nn.accuracy}
    history = run_fit(
        *make_model_and_optimizer(), epochs=4, validation=(X[:9], Y[:9]), metrics=metrics
    )
    figure = history.plot(log=True).figure
    figure.savefig(tmp_path / "history.svg")
    assert [ax.get_ylabel() for ax in figure.axes] == ["loss", "$\\odd$"]
    plotted = [list(line.get_ydata()) for line in figure.axes[0].lines]
    assert plotted == [history["loss"], history["validation_loss"]]
    matplotlib.pyplot.close(figure)
