"""Generators of LLVM IR for each category of kernel, and the builder that they share."""

__all__ = ["elementwise", "gemm", "llvm_builder", "loop", "transpose", "vector_math"]
