import pytest

from autograd_core.compiler.backends.cpu import jit
from autograd_core.compiler.backends.cpu.runtime.executor_llvm import format_executor_module
from autograd_core.compiler.backends.cpu.runtime.thread_pool_llvm import format_pool_module

X86_PAUSE, ARM_ISB = bytes.fromhex("f390"), bytes.fromhex("df3f03d5")
YIELD_ADDRESS = 0x12345678


@pytest.mark.parametrize(
    ("triple", "spin_hint"),
    [
        ("x86_64-unknown-linux-gnu", X86_PAUSE),
        ("x86_64-pc-windows-msvc", X86_PAUSE),
        ("aarch64-unknown-linux-gnu", ARM_ISB),
        ("aarch64-pc-windows-msvc", ARM_ISB),
        ("arm64-apple-darwin", ARM_ISB),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_runtime_compiles_with_a_spin_hint_and_a_yield(triple, spin_hint):
    llvm = jit.load_llvm()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine()
    except RuntimeError:
        pytest.skip(f"this llvmlite has no code generator for {triple}")
    source = format_pool_module(0x1000, triple, YIELD_ADDRESS)
    assert f"call i32 inttoptr (i64 {YIELD_ADDRESS} to ptr)()" in source
    assert spin_hint in jit.emit_object_code(source, machine)
    assert jit.emit_object_code(format_executor_module(), machine)
