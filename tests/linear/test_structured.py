"""The solvers for chains with a structure: a band, or diagonals."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellwright as bw
from bellwright.linear import diagonals
from bellwright.linear.banded import Envelope, solve_banded
from bellwright.linear.diagonals import Diagonals
from bellwright.model import Rows
from bellwright.runtime import threads


def moving_by(offsets, rng):
    """A chain whose state `s` moves by `offsets[s]`, in that order, and stops at either end."""
    size, width = offsets.shape
    successors = np.clip(np.arange(size)[:, None] + offsets, 0, size - 1)
    rows = Rows.of(width * np.arange(size + 1), successors.ravel(), rng.dirichlet(np.ones(width), size).ravel())
    return rows.as_chain(), rows.matrix(size)


@pytest.mark.parametrize("size", [1, 15, 16, 17, 200])
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (-40, -3), (2, 30), (-50, 50)])
def test_elimination_within_the_band_agrees_with_lu(size, low, high):
    rng = np.random.default_rng(size)
    (chain, matrix), b = moving_by(rng.integers(low, high + 1, (size, 5)), rng), rng.normal(size=size)
    found = solve_banded(chain, 0.999, Envelope.of(chain, np.inf), b)
    np.testing.assert_allclose(found, spsolve((sparse.eye_array(size) - 0.999 * matrix).tocsc(), b), atol=1e-8)


def test_scattered_successors_have_neither_a_narrow_band_nor_diagonals():
    rng = np.random.default_rng(0)
    chain, _ = moving_by(rng.integers(-500, 500, (2000, 4)), rng)
    assert Envelope.of(chain, 10 * chain.n_transitions) is None
    assert Diagonals.of(chain, 0.9) is None


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("offsets", [[1, -1, 0, 1], [-40, 1, 33], [-7, 37, 1024]])  # 37 and 1024 share a slot
def test_sweeps_by_diagonals_are_those_of_the_matrix_to_single_precision(offsets, count, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "_chosen", count)
    monkeypatch.setattr(diagonals, "LEAST_FILL", 0)
    monkeypatch.setattr(diagonals, "CACHED_DIAGONALS", 300)
    monkeypatch.setattr(diagonals, "WAVE", 5)
    rng, size = np.random.default_rng(0), 5003
    (chain, matrix), b = moving_by(np.tile(offsets, (size, 1)), rng), rng.random(size)
    expected = b
    for _ in range(39):
        expected = b + 0.99 * (matrix @ expected)
    np.testing.assert_allclose(Diagonals.of(chain, 0.99).neumann(40, b), expected, rtol=1e-5)


@pytest.mark.parametrize("size", [1e-300, 1.0, 1e300])
def test_sweeps_by_diagonals_take_residuals_beyond_the_range_of_single_precision(size):
    rng = np.random.default_rng(0)
    (chain, matrix), b = moving_by(np.tile([-1, 2], (100, 1)), rng), -size * (1 + rng.random(100))
    np.testing.assert_allclose(Diagonals.of(chain, 0.5).neumann(2, b), b + 0.5 * (matrix @ b), rtol=1e-6)


def test_a_long_row_that_only_begins_and_ends_like_a_run_is_read_as_it_is():
    rng, size = np.random.default_rng(0), 40
    successors = np.tile(np.arange(size), (size, 1))
    successors[1:, 1:-1] = rng.integers(size, size=(size - 1, size - 2))
    weights = rng.dirichlet(np.ones(size), size)
    matrix = sparse.csr_array((weights.ravel(), successors.ravel(), size * np.arange(size + 1)))
    rewards = rng.normal(size=size)
    solution = bw.solve(bw.from_arrays(matrix, rewards), bw.Discounted(0.5), tol=1e-9)
    np.testing.assert_allclose(solution.values, np.linalg.solve(np.eye(size) - 0.5 * matrix.toarray(), rewards))
