"""Models in which a policy can stay very long before it ends, and values that cancel."""

from contextlib import suppress
from functools import partial
from itertools import product

import long_run
import numpy as np
import pytest
from exact import assert_between, chain_of, pairs_of
from long_run import stiff_model
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellwright as bw


def ring(n, sharpness=1.0, **options):
    """Three actions a state, each with a step ahead and three random jumps nearby. Also its rows and rewards."""
    rng, (state, action) = np.random.default_rng(0), np.divmod(np.arange(3 * n), 3)
    jumps = np.array([0, 9, -14])[action, None] + rng.integers(-25, 26, (3 * n, 4))
    jumps[:, 0] = 1
    chances, ends = rng.dirichlet(np.full(4, 2.0), 3 * n) ** sharpness, (state[:, None] + jumps) % n
    chances /= chances.sum(1, keepdims=True)
    rows, rewards = sparse.csr_array((chances.ravel(), (np.arange(12 * n) // 4, ends.ravel()))), rng.random(3 * n)
    return bw.from_pairs(rows, rewards, state, action, **options), rows, rewards


def test_sweeps_alone_find_the_cheapest_way_past_cheap_cycles():
    (model, rows, rewards), goal = ring(3000), np.arange(3000) % 97 == 11
    solution = bw.solve(model, bw.Until(goal, minimize=True))
    assert "elimination" not in solution.method
    taken, going = solution.policy.choice, sparse.diags_array(1.0 * ~goal)
    earned = spsolve((sparse.eye_array(3000) - going @ rows[taken]).tocsc(), going @ rewards[taken])
    assert solution.values == pytest.approx(earned, rel=1e-6)
    assert ((rewards + rows @ earned).reshape(-1, 3).min(1) >= earned * (1 - 1e-6)).all()


def test_sweeps_alone_prove_a_win_that_is_all_but_certain():
    (model, rows, _), states = ring(3000), np.arange(3000)
    goal, trap = states % 97 == 11, states % 131 == 5
    solution = bw.solve(model, bw.Reach(goal, trap))
    assert "elimination" not in solution.method
    below, above = 1.0 * goal, np.ones(3000)  # sweeps from either side only ever give bounds
    for _ in range(400):
        below, above = (np.where(goal, 1, ~trap * (rows @ v).reshape(-1, 3).max(1)) for v in (below, above))
    assert (below <= solution.upper + 1e-12).all()
    assert (solution.lower <= above + 1e-12).all()
    assert solution.values == pytest.approx(above, rel=2e-6)


def test_the_longest_wait_is_proven_past_1e16_steps():
    model, _, _ = ring(400, sharpness=3.2, terminal=np.arange(400) % 57 == 11)
    solution = bw.solve(model, bw.Total())
    earned = bw.evaluate(model, bw.Total(), solution.policy)
    assert solution.values.max() > 1e16
    assert solution.values == pytest.approx(earned.values, rel=1e-6)


def test_the_best_of_many_metastable_sets_is_found_without_a_round_for_each():
    n, rng = 6000, np.random.default_rng(0)
    state, action = np.divmod(np.arange(2 * n), 2)
    ends = np.where(action, state ^ 1, np.stack([state - 1, state + 2])).clip(0, n - 1)
    rows = sparse.csr_array((np.repeat([0.8, 0.2], 2 * n), (np.tile(np.arange(2 * n), 2), ends.ravel())))
    rewards = rng.random(2 * n) * np.where(action, 1, 0.5)  # walking earns less than the best pair that swaps
    solution = bw.solve(bw.from_pairs(rows, rewards, state, action), bw.Average())
    assert solution.values == pytest.approx(rewards[1::2].reshape(-1, 2).mean(1).max(), rel=1e-6)
    assert solution.rounds < 200


def assert_close_to_rounding(solution, truth):
    assert_between(solution.lower, truth, solution.upper)
    for lower, value, upper in zip(solution.lower, truth, solution.upper, strict=True):
        assert lower == upper or upper - lower <= max(1e-6 * abs(value), 1e-14)


def test_values_that_cancel_are_bounded_down_to_the_rounding_of_the_rewards():
    solved = 0
    for seed in range(80):
        model, until = stiff_model(seed, cancelling=True), partial(long_run.until, target={0})
        best = [max(column) for column in zip(*map(until, product(*pairs_of(model))), strict=True)]
        assert_close_to_rounding(bw.solve(model, bw.Until(0)), best)
        policy = bw.Policy.uniform(model)
        assert_close_to_rounding(bw.evaluate(model, bw.Until(0), policy), until(chain_of(policy)))
        with suppress(bw.ModelError):  # the total may have no limit
            assert_close_to_rounding(bw.evaluate(model, bw.Total(), policy), long_run.total(chain_of(policy)))
            solved += 1
    assert solved > 20


def test_a_large_model_whose_values_cancel_needs_no_fractions():
    rng, n = np.random.default_rng(0), 2000
    moves = sum(sparse.eye_array(n, format="csr")[rng.permutation(n)] for _ in range(3)) / 4
    rows = sparse.block_array([[moves, np.full((n, 1), 0.25)], [None, np.ones((1, 1))]], format="csr")
    heights = np.append(rng.integers(-2, 3, n), 0.0)
    solution = bw.evaluate(bw.from_arrays(rows, heights - rows @ heights), bw.Total())
    assert_close_to_rounding(solution, heights)
    assert solution.method.endswith("refinement)")


def test_a_chain_of_near_end_components_needs_no_margin(monkeypatch):
    monkeypatch.setattr("bellwright.solvers.undiscounted.shortest_path._Certifier._try_margins", None)
    rng, size, n = np.random.default_rng(0), 300, 3000
    state = np.repeat(np.arange(n), 2)
    first = state // size * size
    jumps = np.where(rng.random(2 * n) < 0.05, first - 1, first + rng.integers(size, size=2 * n))
    ends = np.where(first, np.stack([first + (state + 1) % size, jumps]), [[0], [1]])  # the first block tosses a coin
    rows = sparse.csr_array((np.full(4 * n, 0.5), (np.tile(np.arange(2 * n), 2), ends.ravel())), (2 * n, n))
    solution = bw.solve(bw.from_pairs(rows, None, state, np.arange(2 * n) % 2), bw.Reach(0, avoid=1))
    assert solution.values[2:] == pytest.approx(0.5, rel=1e-6)
