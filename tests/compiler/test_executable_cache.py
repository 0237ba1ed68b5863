"""The executables of all three entry points share one limit in bytes."""

import gc
import weakref

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.executable_cache import FunctionCache

pytestmark = pytest.mark.filterwarnings("ignore:.*being traced")


@pytest.fixture(autouse=True)
def _restore_cache_limit():
    ag.set_cache_limit(0)  # evicts the entries of earlier tests
    ag.set_cache_limit(None)
    yield
    ag.set_cache_limit(None)


def test_cache_evicts_least_recently_used_entry_of_any_function():
    ag.set_cache_limit(250)
    first, second = FunctionCache(), FunctionCache()
    for cache, name in zip([first, second, first, first, second, first], "abcade", strict=True):
        cache.mark_used(name, name, {ord(name): 100})
    assert (first.list_entries(), second.list_entries()) == (["e", "a", "c"], ["d"])


def test_cache_counts_shared_memory_once_and_keeps_latest_entry():
    ag.set_cache_limit(150)
    cache = FunctionCache()
    for name in "abc":
        cache.mark_used(name, name, {0: 100, ord(name): 10})
    cache.mark_used("large", "large", {1: 10_000})
    assert len(cache) == 4
    ag.set_cache_limit(0)
    assert cache.list_entries() == ["large"]


@pytest.mark.parametrize("inner", [np.tanh, np.sort], ids=["native", "with a NumPy call"])
def test_memory_of_many_batch_sizes_is_bounded(inner):
    limit_bytes, arenas = 1 << 20, []
    ag.set_cache_limit(limit_bytes)
    compiled = ag.compile(lambda x: (inner(x @ x.T) @ x).sum())
    for row_count in range(200, 213):
        compiled(np.ones((row_count, 2)))
        arenas.append(weakref.ref(compiled.get_executable().memory.arena))
    gc.collect()
    sizes = {id(arena()): arena().nbytes for arena in arenas if arena() is not None}
    assert sum(sizes.values()) <= limit_bytes + arenas[-1]().nbytes


def test_evicted_executables_are_compiled_again():
    ag.set_cache_limit(0)
    compiled, fused = ag.compile(np.negative), ag.fused(np.negative)
    accelerated = ag.accelerated(np.negative, lambda x: True)
    for size in 1024, 1025, 1024, 1024:
        x = np.ones(size)
        assert (
            compiled(x).sum() == accelerated(x).sum() == fused(ag.Tensor(x)).sum().item() == -size
        )
    assert compiled.traces == 3
    cache = accelerated.__self__._kernel.cache
    assert len(cache.programs) == len(cache.dispatched) == 1


def test_set_cache_limit_rejects_negative_size():
    with pytest.raises(ValueError, match="byte_count"):
        ag.set_cache_limit(-1)
