"""Forward hooks and pre-hooks."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim


class Affine(nn.Module):
    def forward(self, x, scale=1, offset=0):
        return x * scale + offset


def test_forward_hook_observes_call_until_removed():
    module, calls = Affine(), []
    attributes = dict(vars(module))
    handle = module.register_forward_hook(lambda *args: calls.append(args))
    assert module(2, scale=3) == 6
    handle.remove()
    handle.remove()
    module(4)
    assert calls == [(module, (2,), 6)]
    assert vars(module) == attributes


@pytest.mark.parametrize("result, expected", [(None, 2), (5, 5), ((5, 2), 10), (0, 0)])
def test_pre_hook_result_replaces_arguments(result, expected):
    module = Affine()
    module.register_forward_pre_hook(lambda module, args: result)
    assert module(2) == expected


def test_hooks_run_in_registration_order_unless_prepended():
    module = nn.Identity()
    for name, prepend in [("a", False), ("b", False), ("c", True)]:
        module.register_forward_hook(
            lambda _, args, y, name=name: y + name.upper(), prepend=prepend
        )
        module.register_forward_pre_hook(lambda _, args, name=name: args[0] + name, prepend=prepend)
    assert module("") == "cabCAB"


def test_hooks_with_kwargs_receive_and_replace_keyword_arguments():
    module = Affine()
    module.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"offset": 1}), with_kwargs=True
    )
    module.register_forward_hook(lambda _, args, kwargs, y: (y, kwargs), with_kwargs=True)
    assert module(2, scale=3) == (7, {"scale": 3, "offset": 1})
    module.register_forward_pre_hook(lambda _, args, kwargs: args, with_kwargs=True)
    with pytest.raises(RuntimeError, match=r"\(args, kwargs\)"):
        module(2)


def test_only_always_call_hooks_run_after_error():
    module, calls = nn.Linear(2, 2), []
    module.register_forward_hook(lambda *_: calls.append("regular"))
    module.register_forward_hook(lambda *_: 1 / 0, always_call=True)
    module.register_forward_hook(lambda _, args, y: calls.append(y), always_call=True)
    with pytest.raises(ValueError, match="In Linear") as error_info:
        module(np.ones(3))
    assert calls == [None]
    assert "ZeroDivisionError" in error_info.value.__notes__[0]


def test_hook_may_remove_itself():
    module = Affine()
    handle = module.register_forward_hook(lambda _, args, y: handle.remove() or y + 1)
    module.register_forward_hook(lambda _, args, y: y * 10)
    assert [module(1), module(1)] == [20, 10]


def test_registration_rejects_non_callable_hook():
    with pytest.raises(TypeError, match="callable"):
        Affine().register_forward_hook(None)


def test_module_with_hooks_is_neither_pure_nor_separable():
    loss = nn.MSELoss()
    for register in (loss.register_forward_hook, loss.register_forward_pre_hook):
        with register(lambda *_: None):
            assert not loss.is_pure and not loss.is_separable
            assert nn.MSELoss().is_pure and nn.MSELoss.is_separable
        assert loss.is_pure and loss.is_separable


def test_deepcopy_keeps_hooks_and_pickle_omits_them():
    module = Affine()
    module.handle = module.register_forward_hook(lambda _, args, y: -y)
    deep_copy, unpickled = copy.deepcopy(module), pickle.loads(pickle.dumps(module))
    assert (module(1), deep_copy(1), unpickled(1)) == (-1, -1, 1)
    deep_copy.handle.remove()
    assert (module(1), deep_copy(1)) == (-1, 1)


def test_hook_that_is_a_module_is_not_a_child():
    module = Affine()
    module.register_forward_hook(nn.Linear(1, 1))
    assert module.state_dict() == {} and repr(module) == "Affine()"


def test_checkpoint_resumes_after_hook_is_registered(tmp_path, rng):
    model, x = nn.Linear(2, 2), rng.normal(size=(8, 2))

    def fit_model(epochs):
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        kwargs = {"checkpoint": tmp_path / "checkpoint", "progress": False, "compile": False}
        return optim.fit(model, nn.MSELoss(), optimizer, (x, x), epochs=epochs, **kwargs)

    first_loss = fit_model(1)["loss"][0]
    model.register_forward_hook(lambda *_: None)
    assert fit_model(2)["loss"][0] == first_loss


def test_compiled_function_follows_hook_registration_and_removal():
    model, x = nn.Sequential(nn.Tanh()), np.array([0.5, 1.0])
    compiled = ag.compile(lambda x: model(x))
    assert_allclose(compiled(x), np.tanh(x))
    with model[0].register_forward_hook(lambda _, args, y: 2 * y):
        assert_allclose(compiled(x), 2 * np.tanh(x))
    assert_allclose(compiled(x), np.tanh(x))
