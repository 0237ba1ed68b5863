"""The library's own exception classes."""


class CompileError(RuntimeError):
    """A function does something that a compiled program could not reproduce."""


class GradientLossError(TypeError):
    """An operation would convert a tracked tensor to plain numbers and drop its gradient."""
