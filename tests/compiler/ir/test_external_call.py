import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.ir.attributes import ArrayType
from autograd_core.compiler.ir.external_call import NumpyCall, Placeholder


def test_numpy_call_rejects_a_result_of_another_shape():
    call = NumpyCall((ArrayType((2,), np.dtype("f8")),), np.sort, (Placeholder(0),), {})
    with pytest.raises(ag.CompileError, match=r"sort returned float64\[3\], but .* float64\[2\]"):
        call.call_function([np.ones(3)], [np.empty(2)])
