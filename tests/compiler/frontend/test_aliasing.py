"""Views across the boundary of a compiled function, compared with the eager function."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag


def make_matrix():
    return ag.Tensor(np.arange(12.0).reshape(3, 4))


def assert_scenario_matches_eager(scenario):
    """`scenario(transform)` yields values, which are copied before it continues."""
    expected, actual = (
        [np.array(x.detach() if isinstance(x, ag.Tensor) else x) for x in scenario(transform)]
        for transform in (lambda function: function, ag.compile)
    )
    for actual_value, expected_value in zip(actual, expected, strict=True):
        assert_array_equal(actual_value, expected_value, strict=True)


def increment(x):
    x += 1


VIEWS = {
    "row": lambda t: t[1],
    "column": lambda t: t[:, 2],
    "transpose": lambda t: t.T,
    "reshape": lambda t: t.reshape(2, 6)[:, ::-2],
    "0-d": lambda t: t[1, 2, ...],
}
each_view = pytest.mark.parametrize("take_view", VIEWS.values(), ids=VIEWS)


@each_view
@pytest.mark.parametrize("read_period", [1, 3])
def test_outside_view_sees_write_to_base(take_view, read_period):
    def scenario(transform):
        base = make_matrix()
        view = take_view(base)
        step = transform(lambda x: increment(base) or x)
        for call_index in range(7):
            step(np.ones(2))
            if call_index % read_period == 0:
                yield view

    assert_scenario_matches_eager(scenario)


def test_outside_view_sees_write_under_many():
    base = make_matrix()
    view = base[1]
    step = ag.compile(lambda x: increment(base) or x * 2)
    step(np.ones(2))
    assert len(step.many(np.ones((5, 2)))) == 5
    assert_array_equal(view.data, np.arange(4.0, 8.0) + 6)


@each_view
@pytest.mark.parametrize("is_argument", [True, False])
def test_write_to_view_changes_base(take_view, is_argument):
    def scenario(transform):
        base = make_matrix()
        view, sibling = take_view(base), base[1:]
        step = transform(increment if is_argument else lambda x: increment(view))
        for call_index in range(5):
            step(view if is_argument else np.ones(2))
            yield from (base, view, sibling)
            if call_index == 2:
                base *= 2

    assert_scenario_matches_eager(scenario)


def test_disjoint_views_of_one_base_can_be_written_and_read():
    def scenario(transform):
        base = make_matrix()
        step = transform(lambda target, source: increment(target) or source * target)
        for index in range(3):
            yield step(base[:, index], base[:, index + 1])
            yield base

    assert_scenario_matches_eager(scenario)


@pytest.mark.parametrize("is_base_written", [True, False])
def test_write_that_overlaps_another_input_is_rejected(is_base_written):
    step = ag.compile(lambda target, source: increment(target) or source * 1)
    step(make_matrix(), make_matrix())
    base = make_matrix()
    for _ in range(2):
        with pytest.raises(ag.CompileError, match="shares memory"):
            step(*(base, base[:])[:: 1 if is_base_written else -1])
    assert_array_equal(base.data, make_matrix().data)


@pytest.mark.parametrize("is_base_written", [True, False])
def test_write_preserves_saved_arrays(is_base_written):
    def scenario(transform):
        base, step = make_matrix(), transform(increment)
        view = base[1]
        for _ in range(3):
            weight = ag.variable(np.ones(4))
            loss = (weight * view).sum() + (weight * base).sum()
            step(base if is_base_written else view)
            loss.backward()
            yield weight.grad

    assert_scenario_matches_eager(scenario)


def test_recorded_write_to_outside_view_is_rejected():
    base, weight = make_matrix(), ag.variable(np.ones(4))
    with pytest.raises(ag.CompileError, match="records a write to a view"):
        ag.compile(lambda view: view.__setitem__(..., weight * 2))(base[0])
    assert_array_equal(base.data, make_matrix().data)


def test_outside_view_follows_recorded_write_to_base():
    base, weight = make_matrix(), ag.variable(np.ones(4))
    _array, view = base.data, base[0]
    ag.compile(lambda: base.__setitem__(0, weight * 2))()
    with pytest.raises(ag.CompileError, match="gradient cannot pass"):
        view.sum().backward()


def test_write_to_view_taken_under_no_grad_needs_no_grad():
    base = ag.variable(np.zeros(3))
    with ag.no_grad():
        view = base[1:]
        ag.compile(increment)(view)
    with pytest.raises(ag.CompileError, match="taken under no_grad"):
        ag.compile(increment)(view)
    assert_array_equal(base.data, [0, 1, 1])


def test_write_to_broadcast_view_is_rejected():
    with pytest.raises(ValueError, match="read-only"):
        ag.compile(increment)(np.broadcast_to(make_matrix()[0], (2, 4)))


@pytest.mark.parametrize(
    "take_value", [lambda t: t[0, 0], lambda t: t.detach(), lambda t: t.detach()[0]]
)
def test_write_to_value_is_rejected_after_ordinary_trace(take_value):
    base, step = make_matrix(), ag.compile(lambda x: x.__setitem__(..., 7.0))
    step(take_value(base) * 1)
    with pytest.raises(TypeError, match="would write to"):
        step(take_value(base))


def test_augmented_assignment_distinguishes_scalar_from_0d_view():
    base, step = make_matrix(), ag.compile(increment)
    step(base[0, 0] * 1)
    step(base[0, 0])
    step(base[0, 0, ...])
    assert base[0, 0].item() == 1


@each_view
@pytest.mark.parametrize("make_base", [make_matrix, lambda: make_matrix().data])
@pytest.mark.parametrize("is_argument", [True, False])
def test_returned_view_aliases_its_base(take_view, make_base, is_argument):
    def scenario(transform):
        base = make_base()
        step = transform(take_view if is_argument else lambda x: take_view(base))
        for _ in range(3):
            view = step(base if is_argument else np.ones(2))
            view[...] = view * 2
            yield base
            base += 1
            yield view

    assert_scenario_matches_eager(scenario)


def test_results_alias_each_other():
    def scenario(transform):
        step = transform(lambda x: ((doubled := x * 2)[0], doubled))
        for _ in range(2):
            row, matrix = step(make_matrix())
            row += 1
            yield matrix

    assert_scenario_matches_eager(scenario)


def test_returned_data_aliases_tensor():
    base = make_matrix()
    ag.compile(lambda: base.data[1])()[...] = -1
    assert_array_equal(base.data[1], [-1] * 4)


@pytest.mark.parametrize("take_value", [lambda t: t[0, 0], lambda t: t.detach()])
def test_returned_value_rejects_write(take_value):
    base = make_matrix()
    with pytest.raises(TypeError, match="would write to"):
        ag.compile(take_value)(base)[...] = 1


def test_returned_view_of_strided_array_is_read_only():
    array = make_matrix().data.T
    row = ag.compile(lambda x: x[1])(array)
    assert_array_equal(row, array[1])
    assert not row.flags.writeable


@pytest.mark.parametrize("is_argument", [True, False])
def test_stale_view_is_refreshed_during_trace(is_argument):
    base = make_matrix()
    view = base[1]
    step = ag.compile((lambda x: x * 2) if is_argument else lambda x: view * 2)
    for _ in range(3):
        base += 1
        assert_array_equal(step(view if is_argument else np.ones(1)).data, base.detach()[1] * 2)
    assert step.traces == 1


@pytest.mark.parametrize("order", "CFKA")
def test_copy_order_decides_whether_reshape_is_view(order):
    def write_through_reshape(x):
        copy = x.T.copy(order)
        copy.reshape(-1)[0] = -1
        return copy

    assert_scenario_matches_eager(
        lambda transform: [transform(write_through_reshape)(make_matrix().data)]
    )


def test_reshape_of_fortran_tensor_is_copy():
    def scenario(transform):
        step = transform(lambda x: increment(x.reshape(-1)))
        for tensor in (make_matrix(), make_matrix().copy("F"), ag.Tensor(np.ones((4, 3))).T):
            step(tensor)
            yield tensor

    assert_scenario_matches_eager(scenario)


def test_write_through_reshape_that_needs_fortran_order_is_rejected():
    with pytest.raises(ag.CompileError, match="not in C order"):
        ag.compile(lambda x: increment(x.T.reshape(-1)))(make_matrix().copy("F"))


@pytest.mark.parametrize("take_view", [lambda x: x.reshape(-1), lambda x: x.T.ravel()])
def test_write_through_reshape_of_fortran_array_is_rejected(take_view):
    step = ag.compile(lambda x: increment(take_view(x)))
    for _ in range(2):
        step(np.zeros((3, 4)))
    with pytest.raises(ag.CompileError, match="not in C order"):
        step(np.zeros((3, 4), order="F"))


def test_returned_row_at_traced_index_is_correct():
    base, indices = make_matrix(), iter(range(3))
    step = ag.compile(lambda: base[ag.host(lambda: next(indices))])
    for index in range(3):
        assert_array_equal(step().detach(), base.detach()[index])
