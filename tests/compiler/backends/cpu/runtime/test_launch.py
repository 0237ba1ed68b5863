from autograd_core.compiler.backends.cpu.runtime.launch import ParallelAxis, parallelize_launch


def test_axis_that_divides_unevenly_is_not_parallelized():
    axes = [ParallelAxis(0, 3, 1, [50]), ParallelAxis(1, 50, 1, [1])]
    assert parallelize_launch(None, [3, 50], axes, 1e6).parallel_axis is axes[1]
