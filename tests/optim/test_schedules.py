"""Learning-rate schedules, eager and compiled."""

import pickle

import pytest

import autograd_core as ag
import optim
from optim import schedules

from .helpers import (
    eager_and_compiled,
)


def test_schedules_follow_their_formulas():
    def evaluate_schedule(schedule, *steps):
        return pytest.approx([pickle.loads(pickle.dumps(schedule))(t) for t in steps])

    assert evaluate_schedule(schedules.step(2, 10), 0, 9, 10, 25) == [2, 2, 0.2, 0.02]
    assert evaluate_schedule(schedules.exponential(2, 0.5), 0, 1, 3) == [2, 1, 0.25]
    assert evaluate_schedule(schedules.cosine(3, 6, final=1), 0, 2, 3, 6, 9) == [3, 2.5, 2, 1, 1]
    assert evaluate_schedule(schedules.warmup(1, 4), 0, 1, 3, 4, 99) == [0.25, 0.5, 1, 1, 1]
    assert evaluate_schedule(schedules.warmup(schedules.cosine(2, 4), 2), 0, 1, 2, 4, 6) == [
        1,
        2,
        2,
        1,
        0,
    ]


@eager_and_compiled
def test_user_schedule_can_be_assigned_and_replaced(wrap):
    w = ag.variable(0.0)
    optimizer = optim.SGD([w], lr=1.0)

    @wrap
    def step():
        optimizer.zero_grad()
        (-w).backward()
        optimizer.step()

    step(), step()
    optimizer.lr = lambda t: (
        10 if t < 3 else 100.0 * t
    )  # it continues from the optimizer's step count
    assert optimizer.lr == 10
    step(), step(), step()
    assert optimizer.lr == 500
    optimizer.lr = 0.5
    step(), step()
    assert w.item() == 2 + 10 + 300 + 400 + 1
    optimizer.lr = lambda t: -1.0
    with pytest.raises(ValueError, match=r"lr at step 7 .* not -1"):
        step()
    assert w.item() == 713


def test_built_in_schedules_are_computed_natively():
    for schedule in (schedules.warmup(schedules.cosine(1, 4), 2), schedules.step(1, 3, 0.5)):
        w = ag.variable(0.0)
        optimizer = optim.SGD([w], lr=schedule)

        @ag.compile
        def run_two_steps(w=w, optimizer=optimizer):
            for _ in range(2):
                optimizer.zero_grad()
                (-w).backward()
                optimizer.step()
            return optimizer.lr

        assert [run_two_steps() for _ in range(4)] == pytest.approx(
            [schedule(t) for t in (2, 4, 6, 8)]
        )
        assert w.item() == pytest.approx(sum(map(schedule, range(8))))
        assert run_two_steps.traces == 1 and "no NumPy calls" in run_two_steps.report()
