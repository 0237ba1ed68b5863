"""Benchmarks against other libraries. Run `python -m benchmarks`, or see docs/performance.md."""

__all__: list[str] = []
