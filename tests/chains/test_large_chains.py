import numpy as np
import pytest
from scipy import sparse, stats

import bellwright as bw
from bellwright.chains.balance import StationarySolver
from bellwright.linear.elimination import factors


def chain(weights):
    weights = sparse.csr_array(weights)
    return bw.from_arrays(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def births_and_deaths(up, down):
    up, down = np.r_[up[:-1], 0], np.r_[0, down[1:]]
    return sparse.diags_array([down[1:], 1 - up - down, up[:-1]], offsets=[-1, 0, 1])


def lattice(side, dimensions, up):
    """Independent queues that take turns, and their stationary distribution."""
    line, each = births_and_deaths(np.full(side, up), np.full(side, 1 - up)), (up / (1 - up)) ** np.arange(side)
    weights, exact = line, each
    for _ in range(dimensions - 1):
        weights, exact = sparse.kronsum(weights, line), np.kron(exact, each)
    return chain(weights), exact / exact.sum()


def circulation(n, seed=0, bridge=None, orders=0):
    """Weights along random permutations, so that as much enters each state as leaves it. Staying put weighs more."""
    rng, half = np.random.default_rng(seed), n // 2
    weights = sparse.diags_array(10 ** rng.uniform(0, orders, n))
    for _ in range(5):
        targets = rng.permutation(n) if bridge is None else np.r_[rng.permutation(half), half + rng.permutation(half)]
        weights += sparse.csr_array((np.full(n, rng.uniform(0.5, 1)), (np.arange(n), targets)))
    if bridge:
        weights += sparse.csr_array(([bridge, bridge], ([0, half], [half, 0])), (n, n))
    return chain(weights), weights.sum(axis=1) / weights.sum()


def assert_encloses(result, exact, slack=1e-11):
    """`slack` is for the rounding in the test's own answer."""
    assert (result.lower <= exact * (1 + slack) + 1e-300).all()
    assert (result.upper >= exact * (1 - slack)).all()
    assert (result.upper - result.lower <= 1e-6 * exact + 1e-15).all()
    np.testing.assert_allclose(result.values, exact, rtol=1e-7, atol=1e-15)


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(factors, "make_plan", lambda *args: None)


@pytest.mark.usefixtures("no_elimination")
def test_a_fast_mixing_chain_needs_only_sweeps_even_for_its_rarest_states():
    model, exact = circulation(20_000, orders=40)
    assert_encloses(StationarySolver(model.dynamics.rows).by_sweeps(), exact)
    np.testing.assert_allclose(bw.return_times(model), 1 / exact, rtol=1e-10)


@pytest.mark.parametrize("up", [0.5, 0.45, 0.3, 0.2, 0.01])
@pytest.mark.usefixtures("no_elimination")
def test_iteration_bounds_a_lattice_that_is_too_wide_to_eliminate(up):
    model, exact = lattice(16, 3, up)
    assert_encloses(bw.long_run(model), exact)


@pytest.mark.parametrize("up", [0.5, 0.3, 1e-5])
def test_a_slowly_mixing_grid_is_bounded_down_to_its_rarest_states(up):
    model, exact = lattice(90, 2, up)
    result = bw.long_run(model)
    assert_encloses(result, exact)
    np.testing.assert_allclose(result, exact, rtol=1e-10, atol=1e-280)


def test_a_small_residual_does_not_pass_for_an_answer_when_two_halves_hardly_meet():
    model, exact = circulation(1000, bridge=1e-25, orders=1)
    assert StationarySolver(model.dynamics.rows).by_sweeps() is None
    assert_encloses(bw.long_run(model), exact)


@pytest.mark.usefixtures("no_elimination")
def test_refinement_bounds_two_halves_that_meet_once_in_1e12_steps():
    model, exact = circulation(1000, bridge=2e-9, orders=1)
    assert_encloses(bw.long_run(model), exact, slack=1e-12)


@pytest.mark.usefixtures("no_elimination")
def test_a_chain_that_no_method_can_bound_raises():
    with pytest.raises(bw.ConvergenceError, match="cannot be bounded"):
        bw.stationary(circulation(1000, bridge=1e-25)[0])


def test_a_root_that_is_hardly_ever_visited_is_replaced():
    n = 3000
    ladder = sparse.kronsum(births_and_deaths(1 - np.arange(n + 1) / n, np.arange(n + 1) / n), np.ones((2, 2)))
    assert_encloses(bw.long_run(chain(ladder)), np.tile(stats.binom(n, 0.5).pmf(np.arange(n + 1)), 2) / 2)


def test_births_and_deaths_cross_a_valley_deeper_than_floating_point():
    up = np.repeat([0.125, 0.5], 2000)
    exact = 0.375 * 0.25 ** np.minimum(np.arange(4000), np.arange(4000)[::-1])
    assert_encloses(bw.long_run(chain(births_and_deaths(up, up[::-1]))), exact)


def test_thousands_of_recurrent_classes_are_solved_together():
    model = bw.from_arrays(sparse.kron(sparse.eye_array(20_000), [[0.9, 0.1], [0.3, 0.7]], "csr"))
    distributions = bw.stationary(model)
    assert len(distributions) == 20_000
    assert_encloses(distributions.within_class, np.tile([0.75, 0.25], 20_000))
    with pytest.raises(bw.ModelError, match="too large"):
        np.asarray(distributions)


@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.usefixtures("no_elimination")
def test_visits_by_iteration_agree_with_a_dense_solve(discount):
    matrix = circulation(400)[0].dynamics.rows.matrix(400).toarray()
    matrix[-2:] = np.eye(400)[-2:]
    model, moving = bw.from_arrays(matrix), matrix * (np.arange(400) < (398 if discount == 1 else 400))[:, None]
    exact = np.linalg.solve((np.eye(400) - discount * moving).T, np.eye(400)[7])
    counted = bw.visits(model, 7, discount=discount)
    np.testing.assert_allclose(counted.values[:-2], exact[:-2], rtol=1e-9)
    assert_encloses(bw.absorption(model)[7] if discount == 1 else counted, exact[-2:] if discount == 1 else exact)


def test_a_large_chain_settles_long_before_a_trillion_steps():
    model, exact = circulation(10_000)
    result = bw.distribution(model, 10**12, start=0)
    np.testing.assert_allclose(result, exact, rtol=1e-9)
    assert (result.upper - result.lower).max() < 1e-8


@pytest.mark.parametrize("up", [0.45, 0.3, 1e-5])
def test_a_settled_grid_is_bounded_down_to_its_rare_states(up):
    model, exact = lattice(70, 2, up)
    assert_encloses(bw.distribution(model, 10**12, start=model.n_states - 1), exact)


def test_sparse_steps_give_the_binomial_distribution():
    model = chain(sparse.diags_array([np.ones(5000), np.ones(4999)], offsets=[0, 1]))
    assert_encloses(bw.distribution(model, 500, 0), stats.binom(500, 0.5).pmf(np.arange(5000)))


def test_the_fair_walk_of_a_million_states_ends_as_theory_says():
    last = 1_000_000
    i, inner = np.arange(last + 1), np.r_[0, np.full(last - 1, 0.5), 0]
    ends = bw.absorption(bw.from_arrays(births_and_deaths(inner, inner).tocsr()))
    assert_encloses(ends.into(last), i / last, slack=1e-15)
    assert_encloses(ends.steps, i * (last - i), slack=0)


def test_an_epidemic_that_outlasts_floating_point_has_a_lower_bound_on_its_length():
    n = 3000
    share = np.arange(n + 1) / n
    steps = bw.absorption(chain(births_and_deaths(0.6 * share * (1 - share), 0.2 * share))).steps
    assert (steps.lower[1:] > 1e240).all()
    assert (steps.upper[1:] == np.inf).all()


def test_a_part_that_outlasts_floating_point_matters_only_if_it_can_end_in_two_ways():
    def well(position):
        up = 0.75 if position < 1500 else 0.25
        return [(up, position + 1), (1 - up, position - 1)] if 0 < position < 3000 else []

    with pytest.raises(bw.ConvergenceError, match="1e250 steps") as caught:
        bw.absorption(bw.from_function(1500, None, well)).into(0)
    assert caught.value.solution.lower[0] <= 0.5 <= caught.value.solution.upper[0]
    forks = {"start": [(0.25, "out"), (0.75, 1500)], "out": [], 3000: [(1, 2999)]}
    ends = bw.absorption(bw.from_function("start", None, lambda s: forks[s] if s in forks else well(s)))
    assert [ends.into(end)["start"] for end in ("out", 0)] == pytest.approx([0.25, 0.75], rel=1e-12)


@pytest.mark.usefixtures("no_elimination")
def test_discounted_visits_round_a_ring_are_a_geometric_series(monkeypatch):
    monkeypatch.setattr(StationarySolver, "by_slower_methods", None)
    ring = sparse.eye_array(1000, format="csr")[np.roll(np.arange(1000), -1)]
    assert_encloses(bw.visits(chain(ring), 0, discount=0.9), 0.9 ** np.arange(1000))
