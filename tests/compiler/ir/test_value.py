import numpy as np
import pytest

from autograd_core.compiler.ir import Builder, Layout, Value


@pytest.mark.parametrize("name", Value.__slots__)
def test_value_fields_are_read_only(name):
    value = Builder().emit_input((3,), np.dtype("f4"))
    with pytest.raises(AttributeError, match="immutable"):
        setattr(value, name, None)
    with pytest.raises(AttributeError, match="immutable"):
        delattr(value, name)


def test_get_attributes_rejects_another_class():
    with pytest.raises(TypeError, match=r"<input float32\[3\]> has .* Input, not Layout"):
        Builder().emit_input((3,), np.dtype("f4")).get_attributes(Layout)
