import numpy as np
import pytest

from bellwright.runtime.jit import kernel
from bellwright.runtime.lanes import (
    LANES,
    add_product,
    any_above,
    empty_tiles,
    filled,
    load,
    magnitude,
    smaller,
    store,
    untiled,
)


@kernel
def _everything(given, results):
    one, other = load(given, 1, 0), load(given, 0, 1)
    store(results, 0, 0, add_product(filled(3), one, other) / (one * one + filled(1.0)) - other)
    store(results, 0, 1, smaller(magnitude(one), other))
    return any_above(one, other), any_above(one, filled(LANES - 9))


@pytest.mark.parametrize("form", ["interpreted", "compiled"])
def test_lanes_compute_what_numpy_does(form):
    given, results = empty_tiles(2, 2), empty_tiles(1, 2)
    one, other = given[1, 0], given[0, 1]
    one[:], other[:] = np.arange(LANES) - 8, 6
    assert getattr(_everything, form)(given, results) == (True, False)
    expected = np.column_stack([(3 + one * other) / (one**2 + 1) - other, np.minimum(np.abs(one), other)])
    np.testing.assert_array_equal(untiled(results, LANES), expected)


@pytest.mark.parametrize("tiles", [1, 3, 5000])
def test_tiles_start_on_a_cache_line(tiles):
    assert empty_tiles(tiles, 3).ctypes.data % 64 == 0
