"""Tensors on the GPU: transfers, errors, value checks, mutation and transforms."""

import copy
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from autograd_core.devices.cuda.deferred_checks import pending_checks

X = np.array([1.0, 2.0, 3.0])


def make_cuda_tensor(data):
    return ag.Tensor(data, device="cuda")


def make_cuda_variable(data=X):
    return ag.variable(data, device="cuda")


def test_fake_cupy_rejects_same_calls_as_cupy(cupy):
    """With a GPU, this checks the same claims against CuPy itself."""
    a = cupy.array(X)
    for invalid_call in [
        lambda: np.asarray(a),
        lambda: a + X,
        lambda: X * a,
        lambda: np.where(a > 1, a, X),
        lambda: np.concatenate([a, X]),
        lambda: np.maximum.reduce(a),
        lambda: np.spacing(a),
        lambda: a.max(initial=0),
        lambda: a.argsort(stable=True),
        lambda: np.add(a, a, where=a > 1),
        lambda: a.__setitem__(slice(None), X),
        lambda: [0, 1][a.argmin()],
    ]:
        with pytest.raises((TypeError, NotImplementedError, ValueError)):
            invalid_call()
    assert type(a.sum()) is type(a[0]) is cupy.ndarray and a[0].base is a
    assert a[cupy.array([4])].tolist() == [2.0]


# ---- Transfers ----


def test_cuda_tensor_exposes_cupy_arrays(cupy):
    x = make_cuda_variable()
    (x * x).sum().backward()
    assert x.device == "cuda" and type(x.data) is type(x.grad) is cupy.ndarray
    assert type(x.numpy()) is np.ndarray and x.tolist() == [1, 2, 3] and x[1].item() == 2
    assert repr(x) == "Tensor([1., 2., 3.], device='cuda', requires_grad=True)"
    x.data -= 0.5 * x.grad
    assert x.tolist() == [0, 0, 0] and not x.any() and x.to("cuda") is x


def test_every_constructor_creates_cuda_tensor(cupy):
    assert ag.Tensor(cupy.array(X)).device == "cuda"  # before the device is first named
    tensors = [
        ag.zeros(2, device="cuda"),
        ag.Tensor(make_cuda_tensor(1)),
        nn.Parameter(X, device="cuda"),
    ]
    tensors += [
        ag.Tensor(X).to("cuda"),
        np.ones_like(make_cuda_tensor(X)),
        make_cuda_tensor(X[::-1].astype(">f4")),
    ]
    tensors += [ag.array([make_cuda_tensor(1.0), 2.0]), ag.softmax(cupy.array(X))]
    assert {t.device for t in tensors} == {"cuda"}
    assert ag.Tensor(cupy.array(X), device="cpu").device == "cpu"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_copy_preserves_device_and_gradient(clone):
    x = make_cuda_variable()
    x.grad = X
    copied = clone(x)
    copied.data[0] = 9
    assert (copied.device, copied.grad.tolist(), x.tolist()) == ("cuda", [1, 2, 3], [1, 2, 3])


@pytest.mark.parametrize("values", [X, 2.0])
@pytest.mark.parametrize("source, target", [("cpu", "cuda"), ("cuda", "cpu")])
def test_gradients_propagate_across_devices(values, source, target):
    x = ag.variable(values, device=source)
    y = ((x * x).to(target) ** 2).sum() + x.sum().to(target)
    (first,) = ag.gradients(y, [x], create_graph=True)
    (second,) = ag.gradients(first.sum(), [x])
    y.backward()
    assert {first.device, second.device, ag.Tensor(x.grad).device} == {source}
    assert_allclose(ag.Tensor(x.grad), 4 * values**3 + 1)
    assert_allclose(second, 12 * values**2)


def test_cpu_results_are_unchanged_after_gpu_use():
    make_cuda_tensor(X)
    x = ag.variable(2.0)
    (x * np.sin(x)).backward()
    assert type(x.grad) is np.ndarray and x.grad == pytest.approx(np.sin(2) + 2 * np.cos(2))
    assert ag.compile(ag.grad(lambda x: (x * x).sum()))(X).tolist() == [2, 4, 6]


# ---- Errors ----


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: a + b,
        lambda a, b: b @ a,
        lambda a, b: a * b.sum(),
        lambda a, b: b.sum() * a.sum(),
        lambda a, b: np.concatenate([a, b]),
        lambda a, b: np.where(b > 1, a, 0),
        lambda a, b: np.isclose(a, b),
        lambda a, b: b + a.data,
        lambda a, b: b[a.argmax()],
        lambda a, b: a.__setitem__(0, b[0]),
        lambda a, b: nn.Linear(3, 2)(a),
        lambda a, b: nn.Linear(3, 2).to("cuda")(b),
    ],
)
def test_operands_on_different_devices_raise(combine):
    with pytest.raises(ValueError, match=r"on 'cpu' and another operand is on 'cuda'.*\.to\("):
        combine(make_cuda_tensor(X), ag.Tensor(X))


@pytest.mark.parametrize(
    "module, hint",
    [
        (None, 'pip install "cupy-cuda12x'),
        (SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: False)), "CuPy finds none"),
    ],
)
def test_unavailable_gpu_raises_with_remedy(module, hint, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", module)
    model = nn.Linear(2, 2)
    for request_gpu in (
        lambda: make_cuda_tensor(X),
        lambda: ag.Tensor(X).to("cuda"),
        lambda: model.to("cuda"),
    ):
        with pytest.raises(RuntimeError, match=hint):
            request_gpu()
    assert model(np.ones(2)).device == "cpu" and not ag.has_gpu()


@pytest.mark.parametrize(
    "device, hint",
    [("gpu", "'cpu' or 'cuda'"), ("cuda:1", "CUDA_VISIBLE"), (np.float64, "astype"), (None, "cpu")],
)
def test_unknown_device_raises_with_remedy(device, hint):
    for movable in (ag.Tensor(X), nn.Linear(2, 2), nn.ReLU()):
        with pytest.raises(ValueError, match=hint):
            movable.to(device)


def test_compile_rejects_cuda_arrays(cupy):
    t, array, model = make_cuda_tensor(X), cupy.array(X), nn.Linear(3, 2).to("cuda")
    for function, argument in [
        (lambda x: x * 2, t),
        (lambda x: x * 2, array),
        (lambda x: x * t, X),
        (lambda x: x * array, X),
        (lambda x: x * array.sum().item(), X),
        (lambda x: ag.Tensor(x) * array, X),
        (lambda x: ag.Tensor(x).to("cuda"), X),
        (model, X),
    ]:
        with pytest.raises(ag.CompileError, match=r"(?s)'cuda'.*CPU only"):
            ag.compile(function)(argument)


def test_compiled_function_detects_device_change():
    model, x = nn.MLP([3, 4, 2]), np.ones((2, 3), np.float32)
    predict = ag.compile(ag.no_grad()(lambda x: model(x)))
    weight = model[0].weight
    scaled = ag.compile(lambda x: (weight * x.sum()).detach())
    before = [function(x).tolist() for function in (predict, scaled) for _ in range(3)]
    model.to("cuda")
    for function in (predict, scaled):
        with pytest.raises(ag.CompileError, match="CPU only"):
            function(x)
    model.to("cpu")
    assert [predict(x).tolist(), scaled(x).tolist()] == before[::3]


# ---- Value checks ----


@pytest.mark.parametrize(
    "apply_index",
    [
        lambda t, indices: t[indices],
        lambda t, indices: t[None][..., indices],
        lambda t, indices: np.take(t, indices),
        lambda t, indices: t.__setitem__(indices, 0),
        lambda t, indices: np.add.at(t, indices, 1),
    ],
)
@pytest.mark.parametrize("invalid_index", [3, -4])
def test_out_of_bounds_index_raises(apply_index, invalid_index):
    t = make_cuda_tensor(X)
    with pytest.raises(IndexError, match=f"index {invalid_index} is out of bounds"):
        apply_index(t, np.array([0, invalid_index]))
    assert t.tolist() == [1, 2, 3]
    with pytest.raises(IndexError, match=f"index {invalid_index} is out of bounds"):
        apply_index(t, make_cuda_tensor([0, invalid_index]))
        t.numpy()


@pytest.mark.parametrize(
    "read", [ag.Tensor.item, ag.Tensor.numpy, ag.Tensor.tolist, bool, repr, lambda t: t.to("cpu")]
)
def test_invalid_cuda_label_raises_at_next_host_read(read):
    logits = make_cuda_tensor(np.zeros((2, 10)))
    for labels in ([0, 9], [0, 10], [11, 0], [1, 2]):
        loss = ag.cross_entropy(logits, make_cuda_tensor(labels))
    assert len(pending_checks) == 1
    with pytest.raises(ValueError, match=r"(?s)label 10 is out of range.*earlier op"):
        read(loss)
    assert loss.item() == pytest.approx(np.log(10))  # the error is raised only once


def test_uint8_indices_select_same_rows_as_on_cpu():
    layer, text = nn.Embedding(256, 2), np.array([0, 255], np.uint8)
    expected = layer(text).numpy()
    assert_array_equal(layer.to("cuda")(text).numpy(), expected)
    assert_array_equal(layer.weight[make_cuda_tensor(text)].numpy(), expected)


def test_value_checks_raise_on_cuda():
    with pytest.raises(ValueError, match="label -1"):  # host labels are checked immediately
        ag.cross_entropy(make_cuda_tensor(np.zeros((1, 3))), [-1])
    with pytest.raises(ValueError, match=r"label 0\.5"):
        ag.grad(ag.cross_entropy)(make_cuda_tensor(np.zeros((1, 3))).data, make_cuda_tensor([0.5]))
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.BCELoss()(make_cuda_tensor([-0.3]), [1]).item()
    with pytest.raises(ValueError, match="repeated eigenvalues"):
        np.linalg.eigh(make_cuda_variable(np.eye(2))).eigenvectors[0, 0].backward()
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        np.linalg.inv(make_cuda_tensor(np.ones((2, 2))))


def test_only_host_read_synchronizes(synchronizations):
    x = make_cuda_variable(np.arange(6.0).reshape(2, 3))
    y = np.where(x > 1, np.log(x), 0)[:, x.argmax(1)].max() + np.cumsum(x.T @ x, 0).std()
    y = y + x.prod(0)[0].detach() + np.pad(np.tril(x), 1).sum() + np.roll(x, 1, 0).min()
    y.backward()
    assert synchronizations == []
    y.item()
    assert len(synchronizations) == 2  # one for the bounds check, one for the value


# ---- Mutation and gradients ----


def test_last_write_wins_for_duplicate_indices():
    z, v = make_cuda_tensor(np.zeros(3)), make_cuda_variable([4.0, 7.0])
    z[make_cuda_tensor([1, 1])] = v
    z.sum().backward()
    assert (z.tolist(), v.grad.tolist()) == ([0, 7, 0], [0, 1])


@pytest.mark.parametrize("shape", [(), (3,), (100,)])
def test_gradient_ignores_later_writes(shape, cupy):
    x, a = make_cuda_variable(np.full(shape, 2.0)), cupy.array(np.full(shape, 3.0))
    exported = x.data
    y = np.exp(x - 2)
    loss = (x * x * a + y).sum()
    a[...], exported[...], y.data[...] = 9, 9, 9
    loss.backward()
    assert_array_equal(x.grad.get(), np.full(shape, 13.0))


def test_transpose_is_view_and_element_is_read_only():
    t = make_cuda_tensor([1.0, 2.0])
    first, transposed = t[0], t.T
    t.data[0] = 5
    with pytest.raises(TypeError, match="one element"):
        first.data[...] = 7
    assert (t.tolist(), transposed.tolist()) == ([5, 2], [5, 2])
    assert (first.data.get(), t.detach().data.get().tolist()) == (1, [5, 2])


def test_accumulated_gradients_do_not_share_memory():
    a, b = make_cuda_variable(), make_cuda_variable()
    y = a + b
    for _ in range(2):
        y.backward(np.ones(3), retain_graph=True)
    a.grad *= 10
    assert (a.grad.tolist(), b.grad.tolist(), y.grad.tolist()) == ([20] * 3, [2] * 3, [1] * 3)


def test_gradients_at_masked_and_nondifferentiable_points_match_conventions():
    def compute_gradient(function, point):
        return ag.grad(function)(make_cuda_tensor(point)).tolist()

    assert compute_gradient(lambda x: np.where(x > 1, x * np.log(x), 0).sum(), [0.0, 4.0])[0] == 0
    assert compute_gradient(lambda x: np.log(x)[x > 0].sum(), [0.0, 4.0]) == [0, 0.25]
    assert (
        compute_gradient(lambda x: np.where([False, True], np.log(x)[[0, 1]], 0).sum(), [0.0, 4.0])[
            0
        ]
        == 0
    )
    assert compute_gradient(np.prod, [5.0, 0.0, 4.0]) == [0, 20, 0]
    assert compute_gradient(lambda x: np.cumprod(x).sum(), [3.0, 0.0, 5.0, 2.0]) == [1, 48, 0, 0]
    assert compute_gradient(np.max, [1.0, 1.0, 0.0]) == [0.5, 0.5, 0]


# ---- Transforms ----


def compute_objective(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + np.diff(x[:1]).sum()).sum() + np.sin(x).sum()


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: ag.grad(compute_objective)(x),
        lambda x: ag.grad(lambda x: 1.0)(x),
        lambda x: ag.value_and_grad(compute_objective)(x)[0],
        lambda x: ag.hessian(compute_objective)(x),
        lambda x: ag.hvp(compute_objective, x, X),
        lambda x: ag.jacobian(lambda x: np.sin(np.outer(x, np.arange(20))))(x),
        lambda x: ag.jvp(np.cumprod, (x,), (x,))[1],
        lambda x: ag.vjp(lambda x: x * x, x)[1](X)[0],
        lambda x: ag.grad(lambda tree: (tree["a"] * tree["b"][0]).sum())({"a": x, "b": [x]})["a"],
        lambda x: ag.grad(ag.recompute(lambda x: (ag.softmax(x * X) ** 2).max()))(x),
    ],
)
def test_transforms_match_cpu(transform, cupy):
    expected = transform(X)
    for x in (cupy.array(X), make_cuda_tensor(X)):
        actual = ag.Tensor(result := transform(x))
        assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)
        assert np.ndim(expected) == 0 or (type(result) is type(x) and actual.device == "cuda")


def test_jacobian_confines_nan_to_its_row(cupy):
    with np.errstate(all="ignore"):
        expected = ag.jacobian(np.sqrt)(X - 1)
    assert_allclose(ag.jacobian(np.sqrt)(cupy.array(X - 1)).get(), expected)


def test_flatten_preserves_device():
    vector, unflatten = ag.flatten({"w": make_cuda_tensor(np.eye(2)), "b": make_cuda_tensor(5.0)})
    assert vector.device == "cuda" and unflatten(vector * 2)["b"].item() == 10


def test_check_grad_checks_custom_ops_on_cuda(cupy):
    from scipy.linalg import expm

    scaled = ag.define_op(lambda x: x**3 * X, lambda g, x: g * 3 * x**2 * X)
    foreign = ag.define_op(lambda x: np.diag(expm(np.diag(x))), lambda g, out: g * out)
    incorrect_op = ag.define_op(lambda x: x**3, lambda g, x: g * x)
    for x in (make_cuda_tensor(X), cupy.array(X)):
        ag.check_grad(lambda x: scaled(x) * make_cuda_tensor(X) + foreign(x), x, order=2)
        with pytest.raises(AssertionError, match="is wrong"):
            ag.check_grad(incorrect_op, x)


def test_custom_op_cannot_modify_its_operand():
    def double_in_place(x):
        x *= 2
        return x

    x = make_cuda_variable()
    assert ag.define_op(double_in_place, lambda g: 2 * g)(x).tolist() == [2, 4, 6]
    assert x.tolist() == [1, 2, 3]


def test_functions_without_vjp_run_on_cuda(cupy):
    t = make_cuda_tensor(X)
    counts, _ = np.histogram(t, 2)
    assert counts.device == "cuda" and counts.tolist() == [1, 2]
    assert np.allclose(t, X) and np.shape(t) == (3,) and np.argsort(-t).tolist() == [2, 1, 0]
    total = np.zeros(3)
    total += t
    assert total.tolist() == [1, 2, 3] and (cupy.array(X) * t).tolist() == [1, 4, 9]


def test_cupy_arrays_are_accepted_as_static_arguments(cupy):
    t, indices = make_cuda_tensor(np.eye(2)), cupy.array([1, 0])
    assert np.delete(t, indices[:1], 1).tolist() == [[1], [0]]
    assert ag.pick(np.eye(2), indices).tolist() == ag.pick(t, indices).tolist() == [0, 0]


def test_detect_anomaly_checks_cuda_tensors():
    with (
        pytest.raises(FloatingPointError, match=r"log gave -inf at \[0\]"),
        ag.detect_anomaly(),
    ):
        np.log(make_cuda_variable() - 1)
    with (
        pytest.raises(FloatingPointError, match=r"sqrt gave inf at \[0\]"),
        ag.detect_anomaly(),
    ):
        np.sqrt(make_cuda_variable() - 1).sum().backward()


def test_fake_cupy_records_synchronizations(synchronizations):
    t = make_cuda_tensor(X)
    t[t > 1].numpy()
    assert synchronizations == ["mask count", "get"]


def test_node_snapshots_are_native_arrays(cupy):
    y = make_cuda_variable() * 2
    y.sum().backward()
    assert type(y.node.value) is type(y.node.grad) is cupy.ndarray
