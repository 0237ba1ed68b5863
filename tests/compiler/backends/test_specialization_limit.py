import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler import api


@pytest.mark.filterwarnings("ignore:.*being traced")
def test_specialization_count_is_bounded():
    compiled = ag.compile(lambda x: x + 1)
    for length in range(1, api.MAX_SPECIALIZATION_COUNT + 9):
        assert compiled(np.zeros(length)).sum() == length
    assert len(compiled._specializations) == api.MAX_SPECIALIZATION_COUNT
