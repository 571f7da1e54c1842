"""Comparisons and sweeps of models with rates or durations."""

import numpy as np
import pytest
from continuous import stiff_rates

import bellwright as bw

SIZE, RATE = 6, 0.05


def plant(quick=4.0, **options):
    """It fails at the rate 0.1. Being down costs 10 per unit of time, or 30 during a quick repair."""
    rates = {"slow": [[0, 0.1], [1, 0]], "quick": [[0, 0.1], [quick, 0]]}
    return bw.from_rates(rates, costs=[[0, 1], [10, 30]], states=["up", "down"], start="up", **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [RATE, 0])
def test_each_state_accounts_for_its_time_times_what_it_loses_per_unit_of_time(seed, rate):
    rng = np.random.default_rng(seed)
    rates, rewards = stiff_rates(rng, SIZE, 2) ** 0.5, rng.random((SIZE, 2))
    model = bw.from_rates(dict(enumerate(rates)), rewards, start=0)
    weights = rng.dirichlet([1, 1], SIZE)
    found = bw.compare(model, bw.Discounted(rate=rate) if rate else bw.Average(), weights, tol=1e-8)
    moves = np.einsum("sa,ast->st", weights, rates)
    generator, earned, best = moves - np.diag(moves.sum(axis=1)), (weights * rewards).sum(axis=1), found.best
    if rate:
        times = np.linalg.inv(rate * np.eye(SIZE) - generator)[0]
        losing = rate * best.values - generator @ best.values - earned
    else:
        times = np.linalg.solve(generator.T + 1, np.ones(SIZE))
        losing = best.values - generator @ best.bias - earned
    other = found.alternatives["current"]
    assert other.contributions == pytest.approx(times * losing, abs=1e-5 * other.gap)
    assert other.contributions.sum() == pytest.approx(other.gap, rel=1e-5)


@pytest.mark.parametrize("objective", [bw.Discounted(0.9), bw.Average(), bw.Until("new")], ids=repr)
def test_a_gap_with_durations_is_shared_out_whole(objective):
    rows = [("new", "run", "worn", 3, 0), ("worn", "fix", "new", 0.5, 6), ("worn", "run", "down", 1, 1)]
    rows += [("down", "fix", "new", 4, 20), ("down", "wait", "new", 9, 70)]
    columns = dict(zip(["state", "action", "next_state", "duration", "cost"], zip(*rows, strict=True), strict=True))
    model = bw.from_table(columns | {"probability": [1] * 5}, start="worn")
    policy = {"worn": {"run": 0.5, "fix": 0.5}, "down": "wait"}
    other = bw.compare(model, objective, policy).alternatives["current"]
    assert (other.contributions > 0).tolist() == [False, True, True]
    assert other.contributions.sum() == pytest.approx(other.gap, rel=1e-5)


@pytest.mark.parametrize(("objective", "rate"), [(bw.Average(), 0), (bw.Discounted(rate=RATE), RATE)])
def test_a_break_even_is_where_both_repairs_cost_the_same(objective, rate):
    """A repair at the rate `q` for `c` makes every value proportional to `c / (q + 0.1 + rate)`."""
    (speed,) = bw.sweep(plant, objective, (1, 5)).break_evens
    assert speed.at == pytest.approx(3 * (1.1 + rate) - 0.1 - rate, rel=1e-6)
    price = bw.sweep(plant(), objective, (10, 60), action="quick", states="down")
    assert price.name == "cost per unit of time of quick"
    assert [one.at for one in price.break_evens] == pytest.approx([10 * (4.1 + rate) / (1.1 + rate)], rel=1e-6)


def test_a_sweep_varies_what_an_action_is_paid_once():
    rates = {"slow": [[0, 0.1], [1, 0]], "quick": [[0, 0.1], [4, 0]]}
    model = bw.from_rates(rates, costs=[[0, 0], [11, 0]], once=[np.zeros((2, 2)), 5 * np.eye(2, k=-1)])
    (fee,) = bw.sweep(model, bw.Average(), (0, 20), action="quick", states=[1]).break_evens
    assert fee.at == pytest.approx(41 / 4, rel=1e-6)


def test_a_sweep_of_what_accrues_keeps_what_is_paid_once():
    """A slow repair costs 10 in a cycle of 11, and a quick one a quarter of its price and a fee of 5 in 10.25."""
    model = plant(once=[np.zeros((2, 2)), 5 * np.eye(2, k=-1)])
    (price,) = bw.sweep(model, bw.Average(), (0, 30), action="quick", states="down").break_evens
    assert price.at == pytest.approx(4 * (10 / 11 * 10.25 - 5), rel=1e-6)


def test_a_sweep_with_rates_has_no_discount_per_step():
    with pytest.raises(bw.ModelError, match="no discount to vary"):
        bw.sweep(plant(), bw.Discounted(rate=1), (0.5, 0.9), vary="discount")


@pytest.mark.parametrize(("failure", "cost", "is_open"), [(0.1, 0, False), (0.2, 0, True), (0.1, 1, True)])
def test_a_policy_may_leave_out_a_state_only_if_its_actions_have_the_same_rates_and_costs(failure, cost, is_open):
    model = bw.from_rates({"a": [[0, 0.1], [1, 0]], "b": [[0, failure], [4, 0]]}, costs=[[0, cost], [11, 30]])
    if is_open:
        with pytest.raises(bw.ModelError, match="state 0"):
            bw.evaluate(model, bw.Average(), {1: "a"})
    else:
        assert bw.evaluate(model, bw.Average(), {1: "a"}).values == pytest.approx([1, 1])
