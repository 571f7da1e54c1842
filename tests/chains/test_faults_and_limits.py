"""A fault in any solver leaves bounds that hold, or an error. So does a limit."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright.certify import stationary
from bellwright.chains.balance import StationarySolver
from bellwright.linear import multigrid
from bellwright.linear.elimination import Factors, FaultyElimination, factors
from bellwright.linear.solver import ChainSolver
from bellwright.solvers.errors import Interrupted


def queues(side, dimensions, up=0.45):
    """Independent queues that take turns, and their stationary distribution."""
    ups, downs = np.r_[np.full(side - 1, up), 0], np.r_[0, np.full(side - 1, 1 - up)]
    line = sparse.diags_array([downs[1:], 1 - ups - downs, ups[:-1]], offsets=[-1, 0, 1])
    matrix, truth = line, (each := (up / (1 - up)) ** np.arange(side))
    for _ in range(dimensions - 1):
        matrix, truth = sparse.kronsum(matrix, line), np.kron(truth, each)
    return bw.from_arrays(sparse.csr_array(matrix / dimensions)), truth / truth.sum()


def fair_walk(last):
    inner = np.r_[0, np.full(last - 1, 0.5), 0]
    return bw.from_arrays(sparse.diags_array([inner[1:], 1 - 2 * inner, inner[:-1]], offsets=[-1, 0, 1]).tocsr())


def assert_holds(result, truth):
    assert (result.lower <= truth * (1 + 1e-12)).all()
    assert (truth * (1 - 1e-12) <= result.upper).all()


def tilted(vector):
    return vector * np.linspace(1, 1.01, len(vector))


def spoil(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: change(original(*args, **options)))


@pytest.mark.parametrize(
    ("shape", "owner", "name", "change"),
    [
        ((5, 2), stationary, "solve_small_classes", lambda found: (1.01 * found[0], *found[1:])),
        ((5, 2), stationary, "solve_small_classes", lambda found: (found[0][::-1].copy(), *found[1:])),
        ((300, 1), stationary, "weights_of_tree", tilted),
        ((30, 2), Factors, "solve_transposed", tilted),
    ],
)
def test_a_fault_in_a_trusted_stationary_solve_is_an_error(shape, owner, name, change, monkeypatch):
    spoil(monkeypatch, owner, name, change)
    with pytest.raises(FaultyElimination):
        bw.stationary(queues(*shape)[0])


def test_a_fault_in_elimination_is_an_error_for_absorption_and_visits(monkeypatch):
    for name in "solve", "solve_transposed":
        spoil(monkeypatch, Factors, name, lambda x: 1.01 * x)
    for analysis in (lambda model: bw.absorption(model).steps), partial(bw.visits, start=150):
        with pytest.raises(FaultyElimination):
            analysis(fair_walk(300))


@pytest.mark.parametrize(
    ("owner", "name", "change"),
    [
        (StationarySolver, "_sweep", lambda found: (tilted(found[0]), True)),
        (StationarySolver, "_krylov", lambda found: (tilted(found[0]), True)),
        (ChainSolver, "correction", lambda found: found._replace(solution=tilted(found.solution))),
        (multigrid.Multigrid, "__call__", lambda step: step * np.nan),
    ],
)
def test_bounds_hold_whatever_an_iteration_gives(owner, name, change, monkeypatch):
    monkeypatch.setattr(factors, "make_plan", lambda *args: None)
    spoil(monkeypatch, owner, name, change)
    model, truth = queues(15, 2)
    try:
        result = bw.long_run(model)
    except bw.ConvergenceError as error:
        result = error.solution
    assert_holds(result, truth)


ANALYSES = {
    "stationary": bw.stationary,
    "long_run": bw.long_run,
    "return_times": bw.return_times,
    "visits": partial(bw.visits, start=0, discount=0.999),
    "distribution": partial(bw.distribution, steps=10**12, start=0),
    "absorption": lambda model, **options: bw.absorption(fair_walk(300), **options).steps,
}


@pytest.mark.parametrize("name", ANALYSES)
def test_a_time_limit_ends_an_analysis_with_the_bounds_so_far(name):
    with pytest.raises(bw.ConvergenceError, match="stopped at time_limit=1e-09") as caught:
        ANALYSES[name](queues(30, 2)[0], time_limit=1e-9)
    assert (caught.value.solution.lower <= caught.value.solution.upper).all()
    with pytest.raises(bw.ModelError, match="above 0"):
        ANALYSES[name](queues(3, 1)[0], time_limit=0)


def test_progress_shows_the_gap_closing():
    seen = []
    bw.stationary(queues(30, 2)[0], progress=seen.append)
    assert seen[0].gap == np.inf
    assert seen[-1].gap <= 1e-6


def test_ctrl_c_gives_the_bounds_so_far():
    def press(progress):
        raise KeyboardInterrupt

    model, truth = queues(30, 2)
    with pytest.raises(Interrupted) as caught:
        bw.long_run(model, progress=press)
    assert_holds(caught.value.solution, truth)
