from fractions import Fraction

import exact
import numpy as np
import pandas as pd
import pytest

import bellwright as bw

PROFIT = {"revenue": 1, "cost": -1}


@pytest.fixture(scope="module")
def shop():
    rows = [
        ("quiet", "wait", "quiet", 1.0, 4, 1, 0),
        ("quiet", "advertise", "busy", 0.5, 8, 6, 2),
        ("quiet", "advertise", "quiet", 0.5, 4, 6, 2),
        ("busy", "wait", "quiet", 1.0, 20, 2, 1),
    ]
    frame = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "revenue", "cost", "fees"])
    return bw.from_table(frame, reward="revenue", cost=["cost", "fees"])


def test_a_profit_is_maximised_and_a_sum_of_costs_minimised(shop):
    # Advertising earns 0 and then 18 in every third step.
    assert bw.solve(shop, bw.Average(reward=PROFIT)).values == pytest.approx(6)
    assert bw.solve(shop, bw.Average(reward={"cost": 1, "fees": 2})).values == pytest.approx(1)
    assert bw.solve(shop, bw.Average(reward={"cost": -1})).values == pytest.approx(-1)
    assert bw.solve(shop, bw.Average(reward={"revenue": -1})).values == pytest.approx(-32 / 3)


def test_each_outcome_keeps_its_own_sum(shop):
    log = bw.simulate(shop, {"quiet": "advertise"}, steps=200, start="quiet", seed=0, reward=PROFIT)
    assert set(log.table()["reward"].dropna()) == {2, -2, 18}


def test_a_solution_keeps_the_weights_that_it_was_given(shop):
    weights = dict(PROFIT)
    solution = bw.solve(shop, bw.Horizon(1, reward=weights))
    weights["cost"] = -100
    assert solution.q_values["quiet"] == {"wait": 3, "advertise": 0}
    assert "expected revenue - cost over 1 step" in repr(solution)


@pytest.mark.parametrize("objective", [bw.Discounted(0.5, reward=PROFIT), bw.Horizon(1, reward=PROFIT)])
def test_a_random_policy_keeps_a_small_difference_of_large_rewards(objective):
    frame = {"state": 0, "action": ["a", "b"], "next_state": 0, "probability": 1.0}
    frame = pd.DataFrame(frame | {"revenue": [1e15 + 1, 3e15 + 2], "cost": [1e15, 3e15]})
    solution = bw.evaluate(bw.from_table(frame, reward="revenue", cost="cost"), objective, {0: {"a": 0.7, "b": 0.3}})
    a, b = map(Fraction, solution.policy.weights)
    truth = (a + 2 * b) / (a + b) * (2 if isinstance(objective, bw.Discounted) else 1)
    exact.assert_between(solution.lower, [truth], solution.upper)
    assert solution.gap < 1e-6


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (None, r"several rewards.*reward=\{'revenue': 1, 'cost': -1, 'fees': -1\}"),
        ({}, "at least one"),
        ({"revenue": 1, "cots": -1}, "no reward 'cots'"),
        ({"revenue": "1"}, "finite number"),
        ({"revenue": 1, "cost": 1}, "same sign"),
        ({"revenue": 1e308}, "too large"),
    ],
)
def test_a_sum_without_a_meaning_is_refused(shop, reward, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.solve(shop, bw.Discounted(0.5, reward=reward))


def test_states_called_true_and_false_are_not_taken_for_a_mask():
    chain = bw.from_arrays(np.eye(2), states=[False, True])
    for target in (True, [True], {True}, np.array([False, True])):
        assert bw.solve(chain, bw.Reach(target)).values.tolist() == [0, 1]
    with pytest.raises(bw.ModelError, match="mask or a list of states"):
        bw.solve(chain, bw.Reach([True, False]))
