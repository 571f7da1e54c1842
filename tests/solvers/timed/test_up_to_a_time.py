"""Chains with rates up to a time, by each of the two methods, against 100 digits and closed forms."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from continuous import DIGITS, assert_holds, decimals, exponential, generator, repairable, stiff_rates, up_to
from scipy import stats

import bellwright as bw
from bellwright.certify.poisson import Poisson
from bellwright.solvers.timed import flow

SIZE = 5


@pytest.fixture(params=["squaring", "steps"])
def cases(request, monkeypatch):
    """Rates, a time and a generator of random numbers. Steps get milder rates, so that some settle and all end."""
    if request.param == "steps":
        monkeypatch.setattr(flow, "ALWAYS_SQUARED", 0)
        monkeypatch.setattr(flow, "MOST_SQUARED", 0)
    made = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        rates, time = stiff_rates(rng, SIZE, ring=seed % 2 == 0)[0], 10 ** rng.uniform(-5, 8)
        made.append((rates, time, rng) if request.param == "squaring" else (rates**0.3, min(time, 1e5), rng))
    with localcontext(DIGITS):
        yield made


def test_the_reward_up_to_a_time_lies_within_its_bounds(cases):
    for number, (rates, time, rng) in enumerate(cases):
        per_time, once, last = rng.random(SIZE), rng.random(rates.shape), rng.random(SIZE) * (number % 4 == 0)
        per_time, rate = per_time - (number % 5 == 0), 10 ** rng.uniform(-7, 0) * (number % 3 == 0)
        found = bw.evaluate(
            bw.from_rates(rates, per_time, once=once), bw.Horizon(time, terminal_values=last, rate=rate)
        )
        matrix = generator(decimals(rates)) - Decimal(rate) * decimals(np.eye(SIZE))
        rewards = decimals(per_time) + (decimals(rates) * decimals(once)).sum(axis=1)
        assert_holds(found, up_to(matrix, rewards, decimals(last), time), floor=1e-30)


def test_the_chance_of_arriving_in_time_lies_within_its_bounds(cases):
    for number, (rates, time, _) in enumerate(cases):
        found = bw.evaluate(bw.from_rates(rates), bw.Reach([0], avoid=[1] if number % 3 else None, within=time))
        matrix = generator(decimals(rates))
        matrix[: 2 if number % 3 else 1] = Decimal(0)
        assert_holds(found, exponential(matrix, time)[:, 0], floor=1e-38)


def test_distributions_lie_within_their_bounds(cases):
    for rates, time, _ in cases:
        times = [time, 0, time / 2]
        found = bw.distribution(bw.from_rates(rates), times, start={0: 0.25, 1: 0.75})
        half = exponential(generator(decimals(rates)), time / 2)
        start = decimals([0.25, 0.75, 0, 0, 0])
        for one, exact in zip(found, (start @ half @ half, start, start @ half), strict=True):
            assert_holds(one, exact, floor=1e-14)


@pytest.mark.parametrize("mean", [1e-12, 0.7, 30, 2500.5])
def test_poisson_weights_have_their_digits_far_into_both_tails(mean):
    poisson = Poisson(mean)
    with localcontext(DIGITS):
        chance, beyond = (-Decimal(mean)).exp(), Decimal(1)
        exact = []
        for count in range(poisson.stop):
            beyond -= chance
            exact.append([float(chance), float(beyond)])
            chance *= Decimal(mean) / (count + 1)
    found, exact = poisson.weights(poisson.first, poisson.stop), np.array(exact)
    assert found[:, 0] == pytest.approx(exact[poisson.first :, 0], rel=poisson.rounding, abs=1e-290)
    assert found[:, 1] == pytest.approx(exact[poisson.first :, 1], rel=poisson.rounding, abs=1e-90)
    assert exact[: poisson.first, 0].sum() + float(chance) < 1e-300


@pytest.mark.parametrize("time", [0.3, 1e4, 1e15])
def test_a_large_chain_that_settles_takes_few_steps_however_long_the_time(time, monkeypatch):
    monkeypatch.setattr(flow, "MOST_SQUARED", 0)
    model = repairable(100, 0.25, 1.0, R=np.arange(101), start=0)
    down = 0.2 * -np.expm1(-1.25 * time)
    found = bw.distribution(model, time, time_limit=60)
    assert np.asarray(found) == pytest.approx(stats.binom.pmf(np.arange(101), 100, down), rel=1e-6, abs=1e-14)
    solution = bw.evaluate(model, bw.Horizon(time), max_rounds=100)
    assert solution.start_value == pytest.approx(100 * (0.2 * time - down / 1.25), rel=1e-6)


def test_a_rare_failure_over_a_long_time_settles_into_a_constant_hazard(monkeypatch):
    model, objective = repairable(60, 1e-3, 1.0), bw.Reach([7], within=1e5)
    squared = bw.evaluate(model, objective)
    monkeypatch.setattr(flow, "ALWAYS_SQUARED", 0)
    monkeypatch.setattr(flow, "MOST_SQUARED", 0)
    model = bw.from_rates(model.generator()[:8, :8].maximum(0))
    stepped = bw.evaluate(model, objective, max_rounds=40)
    assert "settled" in stepped.method
    assert stepped.values == pytest.approx(squared.values[:8], rel=1e-6)


def test_a_random_policy_is_evaluated_up_to_a_time():
    model = bw.from_rates({"wait": np.zeros((2, 2)), "go": [[0, 4], [0, 0]]})
    found = bw.evaluate(model, bw.Reach([1], within=0.7), {0: {"wait": 0.75, "go": 0.25}, 1: "wait"})
    assert found.values == pytest.approx([1 - np.exp(-0.7), 1])
    assert "within a time of 0.7" in repr(found)


def test_a_limit_leaves_bounds_that_hold(monkeypatch):
    monkeypatch.setattr(flow, "MOST_SQUARED", 0)
    with pytest.raises(bw.ConvergenceError, match="max_rounds") as stopped:
        bw.evaluate(repairable(100, 0.25, R=np.arange(101)), bw.Horizon(2.0), max_rounds=1)
    assert (
        stopped.value.solution.lower[0]
        <= 100 * (0.2 * 2 + 0.2 * np.expm1(-2.5) / 1.25)
        <= stopped.value.solution.upper[0]
    )


def test_a_time_that_rounding_would_swamp_is_refused():
    with pytest.raises(bw.ConvergenceError, match="use long_run"):
        bw.distribution(bw.from_rates([[0, 1e3], [1e-6, 0]]), 1e40, start=0)
