import pytest

from autograd_core.compiler.backends.cpu.availability import check_backend_available

from .subprocesses import run_script

PRINT_ERROR = """
from autograd_core.compiler.backends.cpu.availability import check_backend_available
from autograd_core.errors import CompileError
try:
    check_backend_available()
except CompileError as error:
    print(error)
"""


def test_check_accepts_the_installed_llvmlite():
    check_backend_available()


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("import sys; sys.modules['llvmlite'] = None", "is not installed"),
        ("import llvmlite.binding as llvm; llvm.llvm_version_info = 14, 0, 6", "is too old"),
        ("import llvmlite.binding as llvm; del llvm.initialize_native_target", "cannot be loaded"),
        ("import llvmlite.binding as llvm; del llvm.create_mcjit_compiler", "cannot compile"),
    ],
)
def test_check_reports_the_cause_and_the_remedy(setup, cause):
    message = run_script(setup, PRINT_ERROR)
    assert f"llvmlite {cause}" in message
    assert "pip install" in message


def test_check_verifies_object_layouts():
    setup = """
    from autograd_core.compiler.backends.cpu import object_layout
    object_layout.ARRAY_DTYPE_OFFSET -= 8
    """
    assert "ndarray.dtype is" in run_script(setup, PRINT_ERROR)
