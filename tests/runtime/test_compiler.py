"""Numba's own cache, as the GPU's kernels use it. The CPU's compiler stands in, since both have the same index."""

import numba
import pytest

from bellwright.runtime.compiler import with_numbas_cache


def times(factor):
    def scaled(x):
        return factor * x

    return scaled


@pytest.fixture
def compiled(tmp_path, numba_setting):
    numba_setting("NUMBA_CACHE_DIR", tmp_path)

    def compiled(factor, signature="int64(int64)", facts="one GPU"):
        function = with_numbas_cache(numba.njit, times(factor), signature, facts)
        return function(10), bool(function.stats.cache_hits)

    return compiled


def test_no_two_variants_share_an_index_that_processes_could_race_for(compiled, tmp_path):
    variants = [(2,), (3,), (2, "float64(float64)"), (2, "int64(int64)", "another GPU")]
    for is_loaded in False, True:
        assert [compiled(*variant) for variant in variants] == [(result, is_loaded) for result in (20, 30, 20, 20)]
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.1.nbc"))) == 4


def test_a_file_that_was_cut_short_is_passed_over(compiled, tmp_path):
    compiled(2)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:100])
    assert compiled(2) == (20, False)
