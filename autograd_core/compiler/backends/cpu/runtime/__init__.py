"""The execution of kernels: launches, command buffers, the thread pool and its tuner."""

__all__ = ["autotuner", "executor", "launch", "thread_pool"]
