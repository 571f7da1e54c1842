"""Every bound against every deterministic policy in exact fractions, and the returned policy evaluated the same way."""

import os
from functools import partial

import long_run
import numpy as np
import pytest
from enumerated import assert_holds, assert_solved, best, has_balanced_policy, has_free_lunch, sets
from exact import assert_between, chain_of, however_far
from long_run import cyclic_model

import bellwright as bw

SEEDS = range(int(os.environ.get("BELLWRIGHT_SEEDS", 120)))
SIGNS = [(-1, 1), (1,), (-1,), (-1, -1, -1, 1)]


@pytest.mark.parametrize("minimize", [False, True])
def test_total_is_the_best_limit_and_is_refused_only_where_rewards_balance(minimize):
    refused = 0
    for seed in SEEDS:
        model = cyclic_model(seed, signs=SIGNS[seed % 4])
        try:
            assert_solved(model, bw.Total(minimize=minimize), long_run.total, floor=1e-9 * (seed % 4 in (0, 3)))
        except bw.ModelError:
            assert has_balanced_policy(model), seed
            refused += 1
    assert refused < len(SEEDS) / 10


@pytest.mark.parametrize("minimize", [False, True])
def test_reach_is_the_best_probability_and_exact_at_0_and_1(minimize):
    for seed in SEEDS:
        model = cyclic_model(seed, most_states=6)
        target, avoid = sets(model, seed)
        value_of = partial(long_run.reach_probability, target=target, avoid=avoid)
        solution = assert_solved(model, bw.Reach(target, avoid, minimize=minimize), value_of)
        is_decided = [value in (0, 1) for value in value_of(chain_of(solution.policy))]
        assert np.array_equal(solution.lower == solution.upper, is_decided)


@pytest.mark.parametrize("minimize", [False, True])
def test_until_is_the_best_reward_before_the_target(minimize):
    for seed in SEEDS:
        model = cyclic_model(seed, signs=(1,) if seed % 2 else (-1, 1, 1))
        target, _ = sets(model, seed)
        try:
            value_of = partial(long_run.until, target=target)
            assert_solved(model, bw.Until(target, minimize=minimize), value_of, floor=0 if seed % 2 else 1e-9)
        except bw.ModelError:
            assert minimize, seed
            assert has_free_lunch(model, target), seed


@pytest.mark.parametrize("minimize", [False, True])
def test_average_is_the_best_gain_and_comes_with_its_policys_bias(minimize):
    for seed in SEEDS:
        model = cyclic_model(seed, signs=SIGNS[seed % 4])
        solution = assert_solved(model, bw.Average(minimize=minimize), long_run.gain, floor=1e-12)
        bias = np.array(long_run.bias(chain_of(solution.policy)), float)
        scale = max(np.abs(bias).max(), np.abs(model.reward().per_pair[solution.policy.choice]).max())
        assert np.abs(solution.bias - bias).max() <= 1e-6 * scale, seed


def objectives(model, seed):
    target, avoid = sets(model, seed)
    minimize = seed % 3 == 0
    yield bw.Total(minimize=minimize), long_run.total
    yield bw.Average(minimize=minimize), long_run.gain
    yield bw.Until(target, minimize=minimize), partial(long_run.until, target=target)
    yield bw.Reach(target, avoid, minimize=minimize), partial(long_run.reach_probability, target=target, avoid=avoid)


def round_model(seed):
    """Halves, quarters or tenths, and whole rewards of one sign. Each state's last action repeats its first."""
    rng = np.random.default_rng(seed)
    n, parts = int(rng.integers(2, 5)), rng.choice([1, 2, 4, 10])
    rows = rng.multinomial(parts, rng.dirichlet(np.full(n, 0.3), (n, 2))) / parts
    rewards = rng.integers(3, size=(n, 2)) * rng.choice([-1.0, 1.0])
    rows[0], rewards[0] = np.arange(n) == 0, 0
    state, action = np.divmod(np.arange(3 * n), 3)
    return bw.from_pairs(rows[state, action % 2], rewards[state, action % 2], state, action)


@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
def test_round_numbers_and_ties_get_their_values_and_a_policy_that_earns_them(method):
    for seed in SEEDS[::6]:
        model = round_model(seed)
        for objective, value_of in objectives(model, seed):
            try:
                assert_solved(model, objective, value_of, floor=1e-12, method=method)
            except bw.ModelError:
                assert has_free_lunch(model, sets(model, seed)[0]), seed


def test_random_policies_are_evaluated_within_their_bounds():
    for seed in SEEDS[::2]:
        model = cyclic_model(seed, signs=(1,))
        weights = np.random.default_rng(seed).random(model.n_pairs)
        weights /= np.add.reduceat(weights, model.dynamics.first_pair[:-1])[model.dynamics.pair_state]
        policy = bw.Policy.from_weights(model, weights)
        for objective, value_of in objectives(model, seed):
            solution = bw.evaluate(model, objective, policy)
            truth = value_of(chain_of(policy))
            assert_between(solution.lower, truth, solution.upper)
            assert np.array_equal(solution.upper == 0, [value == 0 for value in truth])


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "value_iteration"])
def test_bounds_hold_wherever_a_limit_stops_the_run(method):
    for seed in SEEDS[::4]:
        model = cyclic_model(seed, signs=(1,))
        for objective, value_of in objectives(model, seed):
            solution = however_far(bw.solve, model, objective, method=method, max_rounds=1 + seed % 3, trace=True)
            truth = best(model, value_of, objective.minimize)
            assert_holds(solution, truth, value_of)
            for one in solution.trace:
                assert_between(one.lower, truth, one.upper)


@pytest.mark.parametrize("method", ["auto", "direct", "iteration"])
@pytest.mark.parametrize("otherwise", [0, 1], ids=["ends", "stays"])
def test_bounds_hold_where_a_random_policys_chances_underflow(method, otherwise):
    rows = [[1, 0, 0], np.eye(3)[otherwise], [0, 1, 1e-100], [3e-100, 1, 0], [1, 0, 0]]
    model = bw.from_pairs(rows, [0, 0, 0, 0, 1e30], [0, 1, 1, 1, 2], [0, 0, 1, 2, 0])
    policy = bw.Policy.from_weights(model, np.array([1, 1, 1e-300, 1e-300, 1]))
    solution = however_far(bw.evaluate, model, bw.Total(), policy, method=method, max_rounds=50)
    assert_between(solution.lower, long_run.total(chain_of(policy)), solution.upper)
