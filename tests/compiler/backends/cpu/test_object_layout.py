import pytest

from autograd_core.compiler.backends.cpu import object_layout
from autograd_core.errors import CompileError

CONSTANT_NAMES = [name for name in vars(object_layout) if name.endswith(("_OFFSET", "_FLAG"))]


@pytest.mark.parametrize("shift", [-8, 8, 1 << 40])
@pytest.mark.parametrize("name", [name for name in CONSTANT_NAMES if name.endswith("_OFFSET")])
def test_verification_rejects_a_wrong_offset(name, shift, monkeypatch):
    monkeypatch.setattr(object_layout, name, getattr(object_layout, name) + shift)
    with pytest.raises(CompileError, match=r"memory layout .* expected"):
        object_layout.verify_object_layouts()


@pytest.mark.parametrize("name", [name for name in CONSTANT_NAMES if name.endswith("_FLAG")])
def test_verification_rejects_a_wrong_flag(name, monkeypatch):
    monkeypatch.setattr(object_layout, name, getattr(object_layout, name) << 1)
    with pytest.raises(CompileError, match="flags"):
        object_layout.verify_object_layouts()
