from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellwright as bw
from bellwright.linear import dense
from bellwright.linear.preconditioners import DIAGONALS, ELIMINATION, MULTIGRID, POLYNOMIAL
from bellwright.linear.solver import ChainSettings, ChainSolver
from bellwright.operators.cpu import CpuBellman

SIDE = 20


def drifting_grid():
    """It drifts towards state 0, which absorbs."""
    ups, downs = np.r_[np.full(SIDE - 1, 0.45), 0], np.r_[0, np.full(SIDE - 1, 0.55)]
    line = sparse.diags_array([downs[1:], 1 - ups - downs, ups[:-1]], offsets=[-1, 0, 1])
    matrix = sparse.lil_array(sparse.kronsum(line, line) / 2)
    matrix[0] = np.eye(SIDE**2)[0]
    return matrix.tocsr()


def only(stage):
    """The first stage gives up at once."""
    hopeless = replace(POLYNOMIAL, run=lambda *args: lambda residual: 0 * residual)
    return ChainSettings(shortcuts=(), stages=(POLYNOMIAL,) if stage is POLYNOMIAL else (hopeless, stage))


SETTINGS = {stage.name: only(stage) for stage in (POLYNOMIAL, DIAGONALS, MULTIGRID, ELIMINATION)}


@pytest.mark.parametrize("discount", [0.999, 1])
@pytest.mark.parametrize("name", [*SETTINGS, "dense"])
def test_values_and_visits_agree_with_lu(name, discount):
    matrix, b = drifting_grid(), np.random.default_rng(0).normal(size=SIDE**2)
    b[0] = 0
    chain, kept = CpuBellman(bw.from_arrays(matrix).dynamics, b, discount), slice(int(discount == 1), None)
    system = (sparse.eye_array(SIDE**2) - discount * matrix).tocsc()[kept, kept]
    for transposed in False, True:
        solver = ChainSolver(settings=SETTINGS.get(name, ChainSettings(dense_states=SIDE**2)))
        found = solver.solve_transposed(chain, b) if transposed else solver.to_precision(chain, np.zeros(len(b)))
        np.testing.assert_allclose(found[kept], spsolve(system.T if transposed else system, b[kept]), atol=1e-8)
        assert name in solver.techniques or name == "dense" or (transposed and name == DIAGONALS.name)


class NoTime:
    def seconds_left(self):
        return 0.0


def test_out_of_time_nothing_is_set_up():
    chain = CpuBellman(bw.from_arrays(drifting_grid()).dynamics, np.arange(SIDE**2.0), 0.9999)
    solver = ChainSolver(limits=NoTime())
    assert np.isfinite(solver.to_precision(chain, np.zeros(SIDE**2))).all()
    assert not solver.techniques


def test_a_dense_solve_in_blocks_is_right_and_can_be_stopped(monkeypatch):
    monkeypatch.setattr(dense, "BLOCK", 7)
    rng = np.random.default_rng(0)
    matrix, b = np.eye(30) - 0.9 * rng.dirichlet(np.ones(30), 30), rng.normal(size=30)
    solve = partial(dense.solve_densely, b=b)
    np.testing.assert_allclose(matrix @ solve(matrix.copy()), b)
    assert solve(matrix.copy(), limits=NoTime()) is None
