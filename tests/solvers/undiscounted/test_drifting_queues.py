"""Birth-and-death models, whose far states are visited less often than floating point can tell."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellwright as bw


def queue(ups, rewards):
    """Walls at both ends. Both arguments have a row for each state and a column for each action."""
    n, n_actions = ups.shape
    state, action = np.divmod(np.arange(ups.size), n_actions)
    ends = np.concatenate([np.minimum(state + 1, n - 1), np.maximum(state - 1, 0)])
    rows = sparse.csr_array((np.concatenate([ups.ravel(), 1 - ups.ravel()]), (np.tile(np.arange(ups.size), 2), ends)))
    return bw.from_pairs(rows, np.broadcast_to(rewards, ups.shape).ravel(), state, action)


def two_metastable_sets(n):
    """The lower half drifts down and the upper half up, less strongly, whatever the action."""
    return np.where(np.arange(n)[:, None] < n // 2, [0.25, 0.375], [0.5625, 0.625])


@pytest.mark.parametrize("n", [100, 2000])
def test_the_bias_is_right_although_the_first_state_is_almost_never_visited(n):
    below_top = np.arange(n)[::-1]
    solution = bw.evaluate(queue(np.full((n, 1), 0.75), (below_top == 0)[:, None] * 1.0), bw.Average())
    # Each step up takes 2 steps that earn 2/3 less than the gain, and the mean distance from the top is 1/2.
    far_from_the_bottom = below_top < 50
    assert solution.values == pytest.approx(2 / 3)
    assert solution.bias[far_from_the_bottom] == pytest.approx(2 / 3 - 4 / 3 * below_top[far_from_the_bottom], rel=1e-6)


def test_the_least_chance_of_emptying_is_proven_although_most_values_underflow():
    n = 3000
    model = queue(np.tile([0.75, 0.5, 0.25], (n, 1)), 0.0)
    solution = bw.solve(model, bw.Reach(0, avoid=n - 1, minimize=True))
    assert solution.values[:500] == pytest.approx(3.0 ** -np.arange(500), rel=1e-6, abs=0)


def test_the_gain_of_the_better_metastable_set_is_proven_for_the_states_of_the_other():
    n = 800
    solution = bw.solve(queue(two_metastable_sets(n), -np.arange(n)[:, None] - np.array([0.0, 3.0])), bw.Average())
    assert (solution.lower <= -0.5).all()
    assert (solution.upper >= -0.5).all()
    assert solution.values == pytest.approx(-0.5, rel=1e-3)


def test_a_gain_of_unknown_sign_is_not_said_to_cancel():
    n = 800
    ups = np.where(np.arange(n)[:, None] < n // 2, [0.125, 0.25], [0.5625, 0.625])
    model = queue(ups, np.where(np.arange(n) < n // 2, -1.0, 1.0)[:, None])
    with pytest.raises(bw.ConvergenceError) as caught:
        bw.solve(model, bw.Total())
    assert (caught.value.solution.lower == -np.inf).all()


def test_sweeps_alone_find_the_time_to_empty_two_long_queues():
    """Whichever is served, each place takes 2 steps, but for a few at the wall."""
    n = 160
    one, same = queue(np.full((n, 1), 0.25), 1.0).dynamics.rows.matrix(n), sparse.eye_array(n)
    model = bw.from_arrays([sparse.kron(one, same, "csr"), sparse.kron(same, one, "csr")], np.ones(n * n))
    solution, places = bw.solve(model, bw.Until(0, minimize=True)), np.arange(n - 30)
    assert solution.values.reshape(n, n)[:-30, :-30] == pytest.approx(2.0 * np.add.outer(places, places), rel=1e-6)
    assert solution.method == "auto (ordered sweeps)"


@pytest.mark.parametrize("ups", [[0.5], [0.5, 0.5]], ids=["chain", "choices"])
def test_sweeps_alone_find_the_length_of_a_fair_walk_that_takes_thousands_of_steps(ups):
    n = 100
    solution = bw.solve(queue(np.tile(ups, (n + 1, 1)), 1.0), bw.Until([0, n]))
    assert solution.values == pytest.approx(np.arange(n + 1) * np.arange(n, -1, -1), rel=1e-6)
    assert solution.method == "auto (ordered sweeps)"


def test_the_best_of_many_metastable_sets_on_a_ring_is_found_without_elimination():
    n, rng = 20_000, np.random.default_rng(3)
    state, action = np.divmod(np.arange(2 * n), 2)
    ends = state[:, None] + np.array([6, -6])[action, None] + rng.integers(-12, 13, (2 * n, 3))
    ends[:, 0] = state + 1
    chances = rng.dirichlet([2, 2, 2], 2 * n).ravel()
    rows, rewards = sparse.csr_array((chances, ends.ravel() % n, 3 * np.arange(2 * n + 1))), rng.random(2 * n)
    solution = bw.solve(bw.from_pairs(rows, rewards, state, action), bw.Average())
    assert solution.method == "auto (value iteration, ordered sweeps)"
    # With the gain in place of the first state's bias, `g + h = r + P h` has one solution.
    taken = solution.policy.choice
    matrix = sparse.hstack([sparse.csc_array(np.ones((n, 1))), (sparse.eye_array(n) - rows[taken])[:, 1:]], "csc")
    gain = spsolve(matrix, rewards[taken])[0]
    assert solution.lower.max() - 1e-10 <= gain <= solution.upper.min() + 1e-10
    assert solution.gap < 1e-6


def test_sweeps_alone_find_the_chance_of_a_goal_on_a_ring_with_near_end_components():
    """Somewhere on so long a ring a policy can linger all but for ever, which keeps any value that overshoots."""
    n = 300_000
    state, action = np.divmod(np.arange(3 * n), 3)
    steps = np.array([0, 9, -14])[action, None] + np.random.default_rng(2).integers(-25, 26, (3 * n, 4))
    steps[:, 0] = 1
    chances = np.random.default_rng(3).dirichlet(np.full(4, 2.0), 3 * n).ravel()
    rows = sparse.csr_array((chances, (state[:, None] + steps).ravel() % n, 4 * np.arange(3 * n + 1)))
    rows.sum_duplicates()
    goal, trap = np.arange(n) % 97 == 11, np.arange(n) % 131 == 5
    solution = bw.solve(bw.from_pairs(rows, np.zeros(3 * n), state, action), bw.Reach(goal, trap), max_rounds=1)
    backed_up = np.where(goal, 1, np.where(trap, 0, (rows @ solution.values).reshape(n, 3).max(axis=1)))
    assert np.abs(solution.values - backed_up).max() < 2e-6
    assert solution.method == "auto (ordered sweeps)"
