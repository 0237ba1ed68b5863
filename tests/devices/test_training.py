"""Moving models, `fit`, files and diagrams, on either device."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

ROOT = Path(__file__).parents[2]
DATA = nn.datasets.moons(64)


def make_network(device):
    ag.seed(0)
    layers = nn.Flatten(), nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(8, 2)).astype(np.float64).to(device)


def assert_arrays_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(actual[name], value, rtol=1e-6, atol=1e-7, err_msg=name)


def run_fit(model, make_optimizer=lambda p: optim.SGD(p, 0.05, momentum=0.9), data=DATA, **kwargs):
    kwargs = {"epochs": 3, "batch_size": 16, "progress": False, **kwargs}
    return optim.fit(
        model, nn.CrossEntropyLoss(), make_optimizer(model.parameters()), data, **kwargs
    )


def test_module_to_moves_model_in_place(cupy):
    model = make_network("cpu")
    parameters, state = model.parameters(), model.state_dict()
    model.eval()(DATA[0]).sum().backward()
    for device, array_class in [("cuda", cupy.ndarray), ("cpu", np.ndarray)]:
        assert model.to(device) is model
        assert list(map(id, model.parameters())) == list(map(id, parameters))
        assert {type(x) for p in parameters for x in (p.data, p.grad)} == {array_class}
        assert {x.device for x in (*model.buffers(), model(DATA[0]))} == {device}
        assert {type(x) for x in model.state_dict().values()} == {np.ndarray}
        assert_arrays_close(model.state_dict(), state)


@pytest.mark.parametrize("wrap_last_step", [lambda step: step, ag.compile])
def test_optimizer_state_follows_model_device(wrap_last_step):
    def train_model(*devices):
        model = make_network("cpu")
        optimizer = optim.AdamW(model.parameters(), lr=0.01, eps=1e-3)

        def step():
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(DATA[0]), DATA[1]).backward()
            optimizer.step()

        for device in devices:
            model.to(device)
            step()
            buckets = optimizer.param_groups[0].buckets
            assert {t.device for bucket in buckets for t in bucket.state} == {device}
        model.to("cpu")
        wrap_last_step(step)()
        return model.state_dict() | optimizer.state_dict()

    assert_arrays_close(train_model("cuda", "cuda", "cpu", "cuda"), train_model(*["cpu"] * 4))


def test_optimizer_updates_model_on_both_devices():
    first, second = nn.Linear(2, 3).to("cuda"), nn.Linear(3, 2)
    model = nn.Sequential(first, lambda x: x.to("cpu"), second)
    optimizer, before = optim.Adam(model.parameters()), model.state_dict()
    model(DATA[0]).sum().backward()
    optim.clip_grad_norm(model.parameters(), 1)
    optimizer.step()
    assert all((value != before[name]).all() for name, value in model.state_dict().items())


@pytest.mark.parametrize(
    "kwargs",
    [
        {"compile": True, "max_grad_norm": 0.1, "penalty": nn.L2(0.01)},
        {"validation": DATA, "metrics": [nn.accuracy], "stop": optim.stop.no_improvement(1)},
        {
            "make_optimizer": lambda p: optim.HessianFree(p, max_iterations=3),
            "penalty": nn.L2(0.01),
        },
    ],
)
def test_fit_on_gpu_matches_cpu(kwargs):
    reference, model = make_network("cpu"), make_network("cuda")
    expected = run_fit(reference, **{**kwargs, "compile": False})
    make_network("cpu")  # restores the generator state of the first run
    history = run_fit(model, **kwargs)
    assert_arrays_close(history, expected)
    assert_arrays_close(model.state_dict(), reference.state_dict())
    assert not history.compiled and {p.device for p in model.parameters()} == {"cuda"}


def test_fit_moves_batches_and_synchronizes_only_for_loss(synchronizations, cupy):
    model, devices, counts = make_network("cuda"), set(), []

    class SynchronizationCounter:
        def after_step(self, run):
            counts.append(len(synchronizations))

    def compute_loss(outputs, targets):
        devices.add(targets.device)
        return nn.functional.cross_entropy(outputs, targets)

    data = cupy.array(DATA[0]), ag.Tensor(DATA[1], device="cuda")
    kwargs = {
        "batch_size": 8,
        "callbacks": [SynchronizationCounter()],
        "max_grad_norm": 1,
        "progress": False,
    }
    optim.fit(model, compute_loss, optim.Adam(model.parameters()), data, epochs=1, **kwargs)
    assert devices == {"cuda"} and set(np.diff(counts)) == {2}  # the labels' check, and the loss


def test_invalid_label_leaves_model_unchanged():
    model = make_network("cuda")
    before = model.state_dict()
    with pytest.raises(ValueError, match="label 2 is out of range"):
        run_fit(model, data=(DATA[0], np.append(DATA[1][1:], 2)))
    assert_arrays_close(model.state_dict(), before)


@pytest.mark.parametrize("first, second", [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_checkpoints_and_weights_move_between_devices(first, second, tmp_path):
    expected = run_fit(reference := make_network("cpu"), epochs=4)
    run_fit(make_network(first), epochs=2, checkpoint=tmp_path / "run")
    assert_arrays_close(
        run_fit(model := make_network(second), epochs=4, checkpoint=tmp_path / "run"), expected
    )
    nn.save(model, tmp_path / "weights")
    loaded = nn.load(make_network(first), tmp_path / "weights")
    assert_arrays_close(loaded.state_dict(), reference.state_dict())
    assert {p.device for p in loaded.parameters()} == {first}


def test_init_metrics_and_attacks_match_cpu():
    def compute_results(device):
        model, (x, y) = make_network(device).eval(), DATA
        nn.init.orthogonal(model[1].weight)
        nn.init.normal(model[5].weight.data)
        logits = model(x)
        return {
            "accuracy": nn.accuracy(logits, y),
            "confusion": nn.confusion_matrix(logits, ag.Tensor(y, device=device)),
            "attack": nn.adversarial.pgd(model, x, y, 0.1, random_start=True),
            "bytes": nn.summary(model, x).bytes,
        }

    assert_arrays_close(compute_results("cuda"), compute_results("cpu"))


def render_diagrams(device, after_backward):
    x = ag.variable(1.5, device=device)
    data = ag.Tensor([1.0, 2.0], device=device)
    inner = ag.recompute(np.sin)(x * data)
    y = np.exp(inner**2 + 3 * x)[[1, 1]].sum()
    model = make_network(device)
    loss = nn.functional.cross_entropy(model(DATA[0]), DATA[1])
    for result in (y, loss) if after_backward else ():
        result.backward()
    sources = [ag.draw(y).source, ag.draw(loss).source, ag.draw(data).source, str(ag.derive(y, x))]
    page = ag.explain(y)._repr_html_()
    if not after_backward:  # the graph is unchanged
        y.backward()
        assert ag.Tensor(x.grad).device == device
    return [re.sub(r"(\d\.\d{3})\d+", r"\1", text) for text in (*sources, page)]  # drop rounding


@pytest.mark.parametrize("after_backward", [False, True])
def test_diagrams_match_cpu(after_backward, cupy):
    expected, actual = (
        render_diagrams("cpu", after_backward),
        render_diagrams("cuda", after_backward),
    )
    assert actual[0] == expected[0] and actual[2:] == expected[2:]
    assert actual[1].count("->") == expected[1].count("->")  # some gradients are rounding noise


def test_diagrams_support_graph_on_both_devices():
    x = ag.variable(2.0)
    y = (x.to("cuda") ** 2).to("cpu") * 3
    y.backward()
    assert "12" in ag.draw(y).source and ag.explain(y) and ag.derive(y, x).formula


def test_manual_gpu_example_runs():
    page = (ROOT / "docs" / "scaling.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)
    namespace = {}
    exec(next(example for example in examples if "has_gpu" in example), namespace)
    assert namespace["loss"].device == "cuda" and namespace["history"]["accuracy"][-1] > 0.9


def test_plots_match_cpu():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")

    def render_plots(device):
        model = make_network(device)
        model(DATA[0]).std().backward()
        nn.plot.gradient_flow(model)
        regions = nn.plot.decision_regions(model, *DATA, resolution=20)
        weights = nn.plot.weights(nn.Conv2d(1, 2, 3).to(device))
        return {"regions": regions.images[0].get_array(), "weights": weights.images[0].get_array()}

    assert_arrays_close(render_plots("cuda"), render_plots("cpu"))
    pyplot.close("all")
