import numpy as np
import pytest

from autograd_core.compiler.backends.cpu.tiling import choose_tile


@pytest.mark.parametrize("register_count", [16, 32])
def test_tile_fits_the_registers_and_the_result(register_count, rng):
    for _ in range(100):
        *rows, vector_count = rng.integers(1, 20, rng.integers(2, 5)).tolist()
        tile = choose_tile(tuple(rows), vector_count, register_count)
        accumulator_count = (
            tile.split_length
            * np.prod(rows[len(rows) - tile.full_axis_count :])
            * tile.vector_count
        )
        assert accumulator_count + tile.vector_count < register_count
        assert tile.split_length <= rows[-1 - tile.full_axis_count]
        assert tile.vector_count <= vector_count
