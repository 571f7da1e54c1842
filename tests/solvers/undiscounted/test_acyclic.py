"""Models without cycles, and models in which few states may arrive, against exact arithmetic."""

from fractions import Fraction
from functools import partial

import long_run
import numpy as np
import pytest
from enumerated import assert_solved, has_free_lunch, sets
from exact import assert_between, chain_of, pairs_of
from scipy import sparse

import bellwright as bw


def acyclic_model(seed, signs):
    """In any order of states, with certain moves, rare ones, and pairs that stay put for a while or for ever."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 7))
    state, rank = np.repeat(np.arange(n), rng.integers(1, 3, n)), rng.permutation(n)
    rows = np.zeros((len(state), n))
    for pair, own in enumerate(state):
        ends = rng.choice(np.flatnonzero(rank <= rank[own]), rng.integers(1, 4))
        rows[pair, ends] = 10 ** -rng.uniform(0, rng.choice([1, 12]), len(ends))
    rewards = rng.choice(signs, len(state)) * rng.random(len(state)) * (rng.random(len(state)) < 0.5)
    rewards[(rank[state] == 0) & (rng.random() < 0.8)] = 0
    action = np.arange(len(state)) - np.searchsorted(state, state)
    return bw.from_pairs(rows / rows.sum(1, keepdims=True), rewards, state, action)


@pytest.mark.parametrize("minimize", [False, True])
def test_a_probability_takes_one_pass_and_is_exact_at_0_and_1(minimize):
    for seed in range(100):
        model = acyclic_model(seed, [1])
        target, avoid = sets(model, seed)
        value_of = partial(long_run.reach_probability, target=target, avoid=avoid)
        solution = assert_solved(model, bw.Reach(target, avoid, minimize=minimize), value_of)
        assert (solution.method, solution.rounds) == ("auto (backward induction)", 1)
        assert np.array_equal(
            solution.lower == solution.upper, [v in (0, 1) for v in value_of(chain_of(solution.policy))]
        )


@pytest.mark.parametrize("minimize", [False, True])
def test_sums_are_the_best_ones_whatever_staying_put_earns(minimize):
    methods = []
    for seed in range(120):
        model = acyclic_model(seed, [(1,), (-1,), (-1, 1)][seed % 3])
        target, _ = sets(model, seed)
        methods.append(assert_solved(model, bw.Total(minimize=minimize), long_run.total, floor=1e-9).method)
        try:
            value_of = partial(long_run.until, target=target)
            methods.append(assert_solved(model, bw.Until(target, minimize=minimize), value_of, floor=1e-9).method)
        except bw.ModelError:
            assert minimize
            assert has_free_lunch(model, target), seed
    assert methods.count("auto (backward induction)") > 0.7 * len(methods)


def test_the_rounding_of_a_random_policy_is_within_the_bounds():
    for seed in range(60):
        model = acyclic_model(seed, (-1, 1))
        policy, (target, _) = bw.Policy.uniform(model), sets(model, seed)
        for objective, value_of in ((bw.Until(target), long_run.until), (bw.Reach(target), long_run.reach_probability)):
            solution = bw.evaluate(model, objective, policy)
            assert_between(solution.lower, value_of(chain_of(policy), target), solution.upper)


@pytest.mark.parametrize("step", [1, -1], ids=["up", "down"])
def test_a_long_path_has_its_exact_chance_in_either_order_and_shows_its_round(step):
    n = 400
    line = np.arange(n + 2)[::step]
    rows = np.eye(n + 2)
    rows[line[:n]] = 0
    rows[line[:n], line[1 : n + 1]], rows[line[:n], line[-1]] = 0.3, 0.7
    model = bw.from_arrays(rows, np.zeros(n + 2))
    solution, ahead = bw.solve(model, bw.Reach(line[n]), trace=True), pairs_of(model)[line[0]][0][1][line[1]]
    assert_between(solution.lower[line[:n]], [ahead ** (n - i) for i in range(n)], solution.upper[line[:n]])
    assert np.array_equal(solution.trace[-1].lower, solution.lower)


def test_a_sum_that_overflows_is_refused_and_not_taken_for_infinite():
    model = bw.from_arrays([[1, 1e-200], [0, 1]], [1e200, 0])
    with pytest.raises(bw.ModelError, match="too large"):
        bw.solve(model, bw.Until(1))


@pytest.mark.parametrize("minimize", [False, True])
def test_many_states_that_cannot_arrive_change_nothing_for_the_others(minimize):
    for seed in range(80):
        small = long_run.cyclic_model(seed, most_states=5)
        n, dynamics, (target, avoid) = small.n_states, small.dynamics, sets(small, seed)
        ring = np.roll(np.eye(12), 1, axis=1)
        rows = sparse.block_diag([dynamics.pair_rows().matrix(n), ring], format="csr")
        state = np.append(dynamics.pair_state, n + np.arange(12))
        action = np.arange(len(state)) - np.searchsorted(state, state)
        model = bw.from_pairs(rows, np.zeros(len(state)), state, action)
        value_of = partial(long_run.reach_probability, target=target, avoid=avoid)
        solution = assert_solved(model, bw.Reach(target, avoid, minimize=minimize), value_of)
        assert not solution.upper[n:].any()


def test_sweeps_find_the_length_of_a_slow_walk_whose_steps_are_long_corridors():
    """A coin is thrown at every fifth state. Dawdling costs 2 a step, and a fair walk takes `i (n - i)` throws."""
    n, length = 30, 5
    state, action = np.divmod(np.arange(2 * length * (n + 1)), 2)
    place, pairs = state // length, np.arange(len(state))
    is_throw = state % length == length - 1
    ends = [np.where(is_throw, np.clip(place + side, 0, n) * length, state + 1) for side in (-1, 1)]
    rows = sparse.csr_array((np.full(2 * len(pairs), 0.5), (np.tile(pairs, 2), np.concatenate(ends))))
    rows.resize(len(pairs), length * (n + 1))
    solution = bw.solve(bw.from_pairs(rows, 1.0 + action, state, action), bw.Until([0, n * length]))
    truth = [Fraction(2 * length * i * (n - i)) for i in range(n + 1)]
    assert_between(solution.lower[::length], truth, solution.upper[::length])
    assert solution.method == "auto (ordered sweeps)"


def test_a_path_too_deep_for_the_first_pass_is_ordered_and_then_takes_one():
    n = 3000
    line = np.random.default_rng(0).permutation(n + 2)
    ends = np.concatenate([line[1 : n + 1], np.full(n, line[-1]), line[n:]])
    chances = np.repeat([1 - 2.0**-10, 2.0**-10, 1], [n, n, 2])
    model = bw.from_arrays(sparse.csr_array((chances, (np.concatenate([line[:n], line]), ends))))
    solution = bw.solve(model, bw.Reach(line[n]))
    assert solution.values[line[:n]] == pytest.approx((1 - 2.0**-10) ** np.arange(n, 0, -1), rel=1e-10)
    assert solution.method == "auto (backward induction)"
