"""Compilation of LLVM IR to machine code. Only this module imports llvmlite, on first use.

It supports llvmlite 0.44 (LLVM 15) and later. It uses private LLVM contexts and sets no
process-wide option, since Numba may use the same LLVM with typed pointers.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Protocol
from weakref import WeakValueDictionary, finalize

from ....errors import CompileError
from ....utils.threads import create_fork_safe_lock
from .codegen.llvm_builder import LlvmFunctionBuilder
from .object_layout import verify_object_layouts

if TYPE_CHECKING:
    from llvmlite.binding import ContextRef, ExecutionEngine, ModuleRef, TargetMachine

__all__ = ["CompiledKernel", "CpuTarget", "KernelSpec"]

MIN_LLVM_VERSION = 15  # that of llvmlite 0.44
TYPED_POINTER_LLVM_VERSION = 15  # the last for which llvmlite defaults to typed pointers

lock = create_fork_safe_lock()  # guards LLVM and the kernel cache


class CpuTarget(NamedTuple):
    """The properties of a processor that kernels are tuned for."""

    vector_bytes: int
    register_count: int  # of vector registers


class KernelSpec(Hashable, Protocol):
    """Everything that a kernel's machine code depends on. Equal specs share their code."""

    def emit_function(self) -> LlvmFunctionBuilder:
        """Return the kernel's LLVM function."""


class _LoadedModule:
    """The owner of a module's machine code, which is freed with the last reference to this."""

    def __init__(self, engine: ExecutionEngine, context: ContextRef) -> None:
        # The garbage collector would close these in any order, and LLVM crashes on the wrong one.
        finalize(self, lambda: (engine.close(), context.close())).atexit = False


@dataclass(eq=False)
class CompiledKernel:
    """The machine code of one function. `address` is valid for the lifetime of this object."""

    address: int
    module: _LoadedModule


_kernel_cache: WeakValueDictionary[KernelSpec, CompiledKernel] = WeakValueDictionary()


def make_llvmlite_error(cause: str) -> CompileError:
    """Return the error for an unusable llvmlite. `cause` continues the sentence "llvmlite ..."."""
    return CompileError(
        f"compiling for the CPU needs llvmlite 0.44 or later, but llvmlite {cause}. Install it "
        'with `pip install --force-reinstall --only-binary :all: "llvmlite>=0.44"`, or run the '
        "function without compiling it"
    )


@cache
def load_llvm() -> ModuleType:
    """Return `llvmlite.binding`, initialized for the host.

    Raises:
        CompileError: If llvmlite is unusable, or an object layout is not supported.
    """
    try:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm_version = llvm.llvm_version_info[0]
    except ModuleNotFoundError as error:
        raise make_llvmlite_error(f"is not installed ({error})") from error
    except Exception as error:
        raise make_llvmlite_error(f"cannot be loaded ({error!r})") from error
    if llvm_version < MIN_LLVM_VERSION:
        raise make_llvmlite_error(f"is too old (it has LLVM {llvm_version})")
    verify_object_layouts()
    return llvm


@cache
def detect_host_target() -> CpuTarget:
    """Return the vector width and register count of this processor."""
    features = _detect_host_features()
    if features.get("avx512f"):
        return CpuTarget(64, 32)
    if features.get("avx"):
        return CpuTarget(32, 16)
    return CpuTarget(16, 16 if "sse2" in features else 32)  # SSE, or NEON


def get_host_triple() -> str:
    """Return the LLVM target triple of this process, such as "x86_64-unknown-linux-gnu"."""
    return load_llvm().get_process_triple()


@cache
def find_symbol(name: str) -> int | None:
    """Return the address of a C function, or None. LLVM aborts on a call to an undefined one."""
    compile_module("", [])  # creating an engine loads the symbols of the process
    return load_llvm().address_of_symbol(name)


def compile_kernels(specs: Iterable[KernelSpec]) -> dict[KernelSpec, CompiledKernel]:
    """Return the machine code of each distinct spec. Those not yet cached share one new module."""
    with lock:
        cached = {spec: _kernel_cache.get(spec) for spec in specs}
        kernels = {spec: kernel for spec, kernel in cached.items() if kernel is not None}
        functions = {spec: spec.emit_function() for spec in cached if spec not in kernels}
        if functions:
            names = [f"kernel{index}" for index in range(len(functions))]
            source = format_module(dict(zip(names, functions.values(), strict=True)))
            for spec, kernel in zip(functions, compile_module(source, names), strict=True):
                kernels[spec] = _kernel_cache[spec] = kernel
        return kernels


def format_module(functions: dict[str, LlvmFunctionBuilder]) -> str:
    """Return the LLVM IR of a module that defines each of `functions` under its key."""
    declarations = {line: None for builder in functions.values() for line in builder.declarations}
    definitions = [builder.format_definition(name) for name, builder in functions.items()]
    return "\n".join([*declarations, *definitions])


def compile_module(source: str, function_names: Sequence[str]) -> list[CompiledKernel]:
    """Compile and load the LLVM IR `source`, and return the functions `function_names`."""
    llvm = load_llvm()
    with lock:
        object_file = llvm.ObjectFileRef.from_data(emit_object_code(source, _get_shared_machine()))
        context = _create_context()  # one per module, so that closing it frees everything
        engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly("", context), _create_host_machine()
        )
        engine.add_object_file(object_file)
        engine.finalize_object()
        module = _LoadedModule(engine, context)
        return [CompiledKernel(engine.get_function_address(x), module) for x in function_names]


def emit_object_code(source: str, machine: TargetMachine) -> bytes:
    """Return the object file for the LLVM IR `source`."""
    with _create_context() as context, load_llvm().parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _promote_stack_variables(module, machine)
        return machine.emit_object(module)


def _promote_stack_variables(module: ModuleRef, machine: TargetMachine) -> None:
    """Run SROA. No other pass is needed, since the loops are already vectorized and tiled."""
    llvm = load_llvm()
    passes = llvm.create_new_module_pass_manager()
    if hasattr(passes, "add_sroa_pass"):
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    else:  # llvmlite 0.44 has SROA only in the legacy pass manager
        with llvm.create_module_pass_manager() as legacy_passes:
            legacy_passes.add_sroa_pass()
            legacy_passes.run(module)


def _create_context() -> ContextRef:
    """Return a new LLVM context with opaque pointers."""
    llvm = load_llvm()
    if llvm.llvm_version_info[0] > TYPED_POINTER_LLVM_VERSION:
        return llvm.create_context()
    # `create_context` reads the pointer mode from a process-wide flag, which Numba needs unset.
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


def _detect_host_features() -> dict[str, bool]:
    try:
        return load_llvm().get_host_cpu_features()
    except CompileError:
        raise
    except RuntimeError:  # LLVM 15 cannot query them on some Arm systems; the CPU name implies them
        return {}


def _create_host_machine() -> TargetMachine:
    llvm = load_llvm()
    features = sorted(_detect_host_features().items())
    flags = ",".join([f"{'+' if is_enabled else '-'}{name}" for name, is_enabled in features])
    target = llvm.Target.from_triple(get_host_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), flags, opt=2, jit=True)


# A target machine that has generated code retains megabytes, so all modules share one.
_get_shared_machine = cache(_create_host_machine)
