"""`ag.host` repeats a callback before every run."""

import numpy as np

import autograd_core as ag

from .guard_assertions import X, assert_rejected


class TestHost:
    def test_host_callback_runs_before_each_call(self):
        numbers = iter(range(100))
        function = ag.compile(lambda x: x * ag.host(lambda: next(numbers)))
        assert [function(X)[1] for _ in range(12)] == list(range(12))
        assert function.traces == 1

    def test_state_read_only_by_host_causes_no_retrace(self):
        schedule = {"rate": 0.0}
        function = ag.compile(lambda x: x * ag.host(lambda: schedule["rate"]))
        for schedule["rate"] in np.arange(12.0).tolist():
            assert function(X)[1] == schedule["rate"]
        assert function.traces == 1

    def test_host_callback_freezes_loop_variable(self):
        def function(x):
            total = 0
            for k in range(3):
                total = total + x * ag.host(lambda: 10**k)  # noqa: B023
            return total

        compiled = ag.compile(function)
        assert compiled(X)[1] == compiled(X)[1] == 111

    def test_host_callback_cannot_read_updated_tensor(self):
        count = ag.Tensor(0)

        def function(x):
            count.assign(count + 1)
            return x * ag.host(count.item)  # here

        assert_rejected(function, X, match="ag.host")
