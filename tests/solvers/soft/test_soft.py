"""What a solve with a temperature means, shows and refuses."""

import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp

import bellwright as bw
from bellwright.operators.soft import LIBRARY_ROUNDINGS
from bellwright.runtime import trail

D = bw.Discounted(0.9)
RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(4), (4, 3)), RNG.normal(size=(4, 3))
MODEL = bw.from_arrays(P, R)


def induction(steps, temperature=1.0):
    """The values and each step's log probabilities, from its (P, R, discount)."""
    values, logs = np.zeros(4), []
    for moves, rewards, discount in reversed(steps):
        q = (rewards + discount * moves @ values) / temperature
        values, logs = temperature * logsumexp(q, axis=1), [log_softmax(q, axis=1), *logs]
    return values, np.array(logs)


def test_one_state_is_worth_the_log_sum_and_a_cost_the_soft_minimum():
    stay, paid = np.ones((1, 2, 1)), [[1.0, 3.0]]
    rewards = bw.solve(bw.from_arrays(stay, paid, axes="state,action,next"), D, temperature=2)
    costs = bw.solve(bw.from_arrays(stay, costs=paid, axes="state,action,next"), D, temperature=2)
    assert rewards.values[0] == pytest.approx(20 * math.log(math.exp(0.5) + math.exp(1.5)))
    assert costs.values[0] == pytest.approx(-20 * math.log(math.exp(-0.5) + math.exp(-1.5)))
    assert costs.policy.probabilities(0)[0] == pytest.approx(1 / (1 + 1 / math.e))
    assert rewards.choice_probabilities[0, 1] == pytest.approx(1 / (1 + 1 / math.e))


def test_a_terminal_state_earns_no_entropy():
    model = bw.from_arrays(P, R, terminal=[3])
    for objective in D, bw.Horizon(5):
        solution = bw.solve(model, objective, temperature=10)
        assert solution.lower[3] == solution.upper[3] == 0
        assert not solution.choice_probabilities[..., 3, :].any()


def test_no_temperature_is_the_hard_maximum_and_a_cold_one_comes_to_it():
    hard, cold = bw.solve(MODEL, D, temperature=0), bw.solve(MODEL, D, temperature=1e-300)
    assert type(hard) is bw.Solution
    assert cold.values == pytest.approx(hard.values)
    assert cold.policy == hard.policy


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "modified_policy_iteration"])
@pytest.mark.parametrize("temperature", [1e-3, 1])
def test_a_large_model_solves_its_equation_and_its_probabilities_have_six_digits(method, temperature):
    model = bw.examples.garnet(9000)
    solution = bw.solve(model, D, temperature=temperature, method=method)
    moves, rewards = model.dynamics.pair_rows().matrix(9000), model.reward().per_pair
    values = solution.values
    for _ in range(25):
        q = (rewards + 0.9 * (moves @ values)).reshape(9000, -1) / temperature
        values = temperature * np.logaddexp.reduce(q, axis=1)
    assert solution.values == pytest.approx(values, rel=1e-6)
    np.testing.assert_allclose(solution.log_choice_probabilities, log_softmax(q, axis=1), atol=1e-6, rtol=0)


def test_newton_takes_few_rounds_where_sweeps_would_take_a_million():
    ring = np.eye(400)
    moves = [0.6 * np.roll(ring, way, 1) + 0.4 * np.roll(ring, -way, 1) for way in (1, -1)]
    model = bw.from_arrays(moves, np.sin(np.arange(400) / 20))
    assert bw.solve(model, bw.Discounted(0.99999), temperature=0.1).rounds < 60


@pytest.mark.parametrize("kept", [trail.KEPT_NUMBERS, 1])
def test_each_step_of_a_horizon_has_its_own_logit_policy_however_little_is_kept(kept, monkeypatch):
    monkeypatch.setattr(trail, "KEPT_NUMBERS", kept)
    solution = pickle.loads(pickle.dumps(bw.solve(MODEL, bw.Horizon(30, 0.95), temperature=0.5)))
    values, logs = induction([(P, R, 0.95)] * 30, 0.5)
    np.testing.assert_allclose(solution.values, values)
    np.testing.assert_allclose(solution.log_choice_probabilities, logs)
    np.testing.assert_allclose(solution.policy.weights, np.exp(logs[0]).ravel())


def test_the_model_and_the_discount_may_change_with_the_step():
    steps = [(P, R, 0.9), (P[::-1], np.where(np.eye(4, 3), -np.inf, R), 0.5), (P, 2 * R, 1.0)]
    model = bw.by_step([bw.from_arrays(moves, rewards) for moves, rewards, _ in steps])
    objective, (values, logs) = bw.Horizon(3, [0.9, 0.5, 1.0]), induction(steps)
    solution = bw.solve(model, objective, temperature=1)
    np.testing.assert_allclose(solution.values, values)
    np.testing.assert_allclose(solution.log_choice_probabilities, logs)
    np.testing.assert_allclose(bw.evaluate(model, objective, solution.policy, temperature=1).values, values)


def test_a_very_long_horizon_ends_once_it_has_settled():
    long, for_ever = bw.solve(MODEL, bw.Horizon(10**9, 0.9), temperature=1), bw.solve(MODEL, D, temperature=1)
    assert long.values == pytest.approx(for_ever.values)
    assert long.policy.at(10**6).weights == pytest.approx(for_ever.policy.weights)
    with pytest.raises(bw.ModelError, match="too large"):
        _ = long.choice_probabilities


def test_the_loss_of_a_given_policy_counts_entropy():
    best, greedy = bw.solve(MODEL, D, temperature=1), bw.solve(MODEL, D)
    given = bw.evaluate(MODEL, D, greedy.policy, temperature=1)
    assert given.values == pytest.approx(greedy.values)
    assert given.policy_loss == pytest.approx((best.values - greedy.values).max())


def test_a_likelihood_takes_a_crosstab_and_refuses_a_choice_that_is_not_offered():
    solution = bw.solve(bw.from_arrays(P, R, actions="abc", available=1 - np.eye(4, 3)), D, temperature=1)
    seen = pd.crosstab(pd.Series([3, 3, 0]), pd.Series(["c", "c", "b"]))
    logs = solution.log_choice_probabilities
    assert solution.log_likelihood(seen) == pytest.approx(2 * logs[3, 2] + logs[0, 1])
    with pytest.raises(bw.ModelError, match="action 'a' in state 0"):
        solution.log_likelihood(np.ones((4, 3)))


def test_it_is_shown_as_soft_and_does_not_come_back_from_a_file_as_plain(tmp_path):
    solution = bw.solve(MODEL, D, temperature=0.5)
    assert "soft expected reward at discount 0.9 (temperature 0.5)" in repr(solution)
    for name in "soft.json", "soft.csv":
        bw.write_solution(solution, tmp_path / name)
        assert "temperature" in (tmp_path / name).read_text()
        assert bw.read_policy(tmp_path / name, MODEL).weights == pytest.approx(solution.policy.weights)
    with pytest.raises(bw.ModelError, match="temperature"):
        bw.read_solution(tmp_path / "soft.json", MODEL)


@pytest.mark.parametrize(
    ("objective", "options", "named"),
    [
        (bw.Average(), {}, "Average"),
        (bw.Total(), {}, "Total"),
        (bw.Reach(0, within=3), {}, "Reach"),
        (bw.Horizon(3, counting="simpson"), {}, "counting"),
        (bw.Horizon(3, dict(enumerate([0.1, 0.2, 0.3, 0.4]))), {}, "same discount in all states"),
        (D, {"device": "cuda"}, "'cuda'"),
        (D, {"method": "linear_program"}, "'linear_program'"),
        (D, {"method": "gauss_seidel"}, "'gauss_seidel'"),
        (D, {"checkpoint": "unwritten"}, "checkpoint"),
        *((D, {"temperature": bad}, "temperature must be") for bad in (-1, math.nan, math.inf, "1")),
    ],
)
def test_what_cannot_take_a_temperature_is_refused_by_name(objective, options, named):
    with pytest.raises(bw.ModelError, match=named):
        bw.solve(MODEL, objective, **{"temperature": 1} | options)


def test_analyses_that_know_nothing_of_entropy_take_no_temperature():
    with pytest.raises(TypeError, match="temperature"):
        bw.compare(MODEL, D, [0, 0, 0, 0], temperature=1)
    with pytest.raises(TypeError, match="temperature"):
        bw.worst_case(MODEL, D, radius=0.1, temperature=1)


def test_this_platform_has_the_accuracy_that_the_bounds_assume():
    xs = np.exp(RNG.uniform(-20, 6.5, 300))
    found = [*map(math.exp, -xs), *map(math.log1p, xs), *np.exp(-xs), *np.log(xs)]
    exps, decimals = [Decimal(-x).exp() for x in xs], list(map(Decimal, xs))
    right = [*exps, *((1 + x).ln() for x in decimals), *exps, *(x.ln() for x in decimals)]
    assert max(abs(Decimal(a) / b - 1) for a, b in zip(found, right, strict=True)) <= LIBRARY_ROUNDINGS * 2.0**-53


def test_each_draw_of_a_batch_is_solved_and_shown_as_soft():
    batch = bw.solve([MODEL, MODEL.with_rewards(R + 1)], D, temperature=0.5)
    assert batch.values[1] == pytest.approx(induction([(P, R + 1, 0.9)] * 200, 0.5)[0])
    assert "soft" in repr(batch)
