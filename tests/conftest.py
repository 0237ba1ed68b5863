import signal

import numpy as np
import pytest

import autograd_core as ag


@pytest.fixture(autouse=True)
def _seed_global_generator():
    ag.seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_configure():
    # A background job inherits an ignored SIGINT, and the tests of Ctrl-C would never see theirs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
