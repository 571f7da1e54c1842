"""Rates, times and rewards whose products leave the range of doubles."""

from fractions import Fraction

import numpy as np
import pytest
from continuous import with_durations
from exact import assert_between, however_far

import bellwright as bw
from bellwright.solvers.timed import flow

TINY = 1e-200
SMALL = Fraction(TINY)


def assert_first_is_near(found, value):
    """The exact value is within a share of 1e-20 of this one, far less than any rounding."""
    for share in -1, 1:
        assert_between(found.lower[:1], [value * (1 + Fraction(share, 10**20))], found.upper[:1])


@pytest.mark.parametrize(("objective", "share"), [(bw.Until([1]), 1), (bw.Horizon(1e100), SMALL * Fraction(1e100))])
def test_a_long_wait_does_not_magnify_a_reward_rate_that_underflows(objective, share):
    model = bw.from_rates([[0, TINY], [0, 0]], [0, 0], once=np.full((2, 2), TINY))
    assert_first_is_near(however_far(bw.evaluate, model, objective), SMALL * share)


def test_a_long_time_does_not_magnify_a_rate_that_underflows_when_it_is_mixed(monkeypatch):
    monkeypatch.setattr(flow, "ALWAYS_SQUARED", 0)
    model = bw.from_rates({"wait": np.zeros((2, 2)), "go": [[0, TINY], [0, 0]]}, np.zeros((2, 2)))
    found = however_far(bw.evaluate, model, bw.Horizon(1e100, terminal_values=[0, 1]), np.array([[1, TINY], [1, 0]]))
    assert_first_is_near(found, SMALL**2 * Fraction(1e100))


@pytest.mark.parametrize("weight", [1e-295, 1e-300, 1e-303])
def test_a_chain_that_settles_at_a_subnormal_hazard_keeps_its_digits(weight, monkeypatch):
    monkeypatch.setattr(flow, "ALWAYS_SQUARED", 0)
    monkeypatch.setattr(flow, "MOST_SQUARED", 0)
    rates = {"swap": [[0, 1, 0], [1, 0, 0], [0] * 3], "end": [[0, 0, 1e-20], [0, 0, 1e-20], [0] * 3]}
    model = bw.from_rates(rates, [[1, 1], [1, 1], [0, 0]])
    found = bw.evaluate(model, bw.Horizon(2000.3), np.tile([1, weight], (3, 1)))
    assert "settled" in found.method
    assert_first_is_near(found, Fraction(2000.3))


def test_a_large_reward_does_not_magnify_a_time_that_underflows():
    found = however_far(bw.evaluate, bw.from_rates([[0, 1e100], [1, 0]], [1e280, 0]), bw.Horizon(3e-323))
    assert_first_is_near(found, Fraction(1e280) * Fraction(3e-323))


def test_a_stopped_solve_leaves_room_for_a_value_that_underflows():
    found = however_far(
        bw.evaluate, bw.from_rates([[0, 1e100], [1e100, 0]], [1e-280] * 2), bw.Horizon(1e-90), max_rounds=1
    )
    assert_first_is_near(found, Fraction(1e-280) * Fraction(1e-90))


def test_a_cohort_allows_for_totals_that_underflow():
    lower, upper = bw.cohort(bw.from_rates([[0]], {"pay": [TINY]}, start=0), TINY).total_bounds["pay"]
    assert_between(lower[-1:], [SMALL**2], upper[-1:])


def test_a_share_of_the_transitions_that_underflows_is_not_rounded_up_at_a_large_reward():
    """The second action has 1e-200 of the time and 1e-400 of the transitions, and earns all of the value."""
    model = bw.from_rates({"quick": [[0, 1], [0, 0]], "slow": [[0, TINY], [0, 0]]}, [[0, 1], [0, 0]])
    assert_first_is_near(however_far(bw.evaluate, model, bw.Until([1]), np.array([[1, TINY], [1, 0]])), SMALL)


def test_shares_of_the_transitions_keep_their_digits_when_all_rates_are_small():
    rates = {"left": [[0, TINY, 0], [0] * 3, [0] * 3], "right": [[0, 0, TINY], [0] * 3, [0] * 3]}
    weights = np.array([[1, TINY], [1, 0], [1, 0]])
    found = however_far(bw.evaluate, bw.from_rates(rates), bw.Reach([2]), weights)
    assert_first_is_near(found, SMALL)


@pytest.mark.parametrize(("rate", "reward"), [(1e100, 1e-250), (TINY, 1e200)])
def test_a_bias_beyond_the_range_of_doubles_stays_within_its_bounds(rate, reward):
    found = bw.evaluate(bw.from_rates([[0, rate], [rate, 0]], [reward, 0]), bw.Average())
    bias = Fraction(reward) / Fraction(rate) / 4
    assert_between(found.bias_bounds[0], [bias, -bias], found.bias_bounds[1])
    if bias > 1:
        with pytest.raises(bw.ModelError, match="Scale the rewards down"):
            _ = found.q_values


def test_a_cohort_whose_totals_overflow_is_refused():
    with pytest.raises(bw.ModelError, match="Scale the rewards down"):
        bw.cohort(bw.from_rates([[0]], {"pay": [1e280]}, start=0), [1e30])


def test_a_pair_whose_mean_duration_underflows_takes_no_time():
    with pytest.raises(bw.ModelError, match=r"state 0.* takes no time"):
        with_durations(np.array([[[1, TINY], [0, 1]]]), np.array([[[0, TINY], [0, 1]]]), np.ones((2, 1)))


@pytest.mark.parametrize("once", [0, 1])
def test_a_discount_of_0_leaves_only_what_is_paid_at_once(once):
    model = with_durations(np.ones((1, 1, 1)), np.full((1, 1, 1), TINY), np.full((1, 1), once), np.ones((1, 1)))
    found = bw.evaluate(model, bw.Discounted(0))
    assert_between(found.lower, [once], found.upper)


def test_a_chain_whose_uniformised_probabilities_underflow_is_refused():
    """The first two states share the time 3 to 1, but both of their chances of moving would be rounded up alike."""
    chances = np.array([[[1, 1e-30, 0], [3e-30, 1, 0], [0, 0, 1]]])
    model = with_durations(chances, np.array([[[1e100] * 3, [1e100] * 3, [TINY] * 3]]), np.ones((3, 1)))
    with pytest.raises(bw.ModelError, match="too far apart"):
        bw.long_run(model, 0)
