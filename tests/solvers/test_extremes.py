"""Bounds and Q-values at the ends of the range of doubles, and of solves that were stopped early."""

from fractions import Fraction

import numpy as np
import pytest
from exact import assert_between, backed_up, chain_of, however_far, pairs_of

import bellwright as bw
from bellwright.explain import worst_case
from bellwright.solvers.lookahead import Lookahead, QValues
from bellwright.solvers.solution import bounds_under


def assert_q_values_hold(q, truth):
    for pair, (found, error, exact) in enumerate(zip(q.per_pair.tolist(), q.error.tolist(), truth, strict=True)):
        assert abs(Fraction(found) - exact) <= error, f"pair {pair}"


def worth_of_pairs(model, values, discount=1):
    return backed_up([[pair] for pairs in pairs_of(model) for pair in pairs], values, discount)


def two_choices(rewards=(1, 3, 2, 5)):
    return bw.from_pairs([[0.5, 0.5], [0.1, 0.9], [1, 0], [0.3, 0.7]], rewards, [0, 0, 1, 1], [0, 1, 0, 1])


def test_a_probability_that_underflows_when_it_is_mixed_stays_within_the_bounds_of_a_horizon():
    model = bw.from_pairs([[1, 0], [1, 1e-200], [0, 1]], np.zeros(3), [0, 0, 1], [0, 1, 0])
    found = bw.evaluate(model, bw.Horizon(1, terminal_values=[0, 1e280]), np.array([[1, 1e-200], [1, 0]]))
    assert_between(found.lower, [Fraction(1e-200) ** 2 * Fraction(1e280), Fraction(1e280)], found.upper)


@pytest.mark.parametrize("objective", [bw.Horizon(0, terminal_values=[1e308]), bw.Average()], ids=["0 steps", "gain"])
def test_values_that_take_no_sweep_are_refused_like_any_others_that_are_too_large(objective):
    with pytest.raises(bw.ModelError, match="Scale the rewards down"):
        bw.solve(bw.from_arrays(np.eye(1), [1e308]), objective)


@pytest.mark.parametrize("solve", [bw.solve, lambda *given, **options: worst_case(*given, radius=0, **options)])
def test_q_values_are_not_called_infinite_because_a_stopped_solve_left_the_bounds_open(solve):
    model, values = two_choices(), [0, 0]
    for _ in range(9):
        values = backed_up(pairs_of(model), values, 1.5)
    found = however_far(solve, model, bw.Horizon(10, 1.5), max_rounds=2)
    assert_q_values_hold(found.q_values, worth_of_pairs(model, values, 1.5))
    assert found.tied_actions(0) == [0, 1]


def test_the_q_values_of_a_target_and_of_what_is_avoided_are_exact_however_early_a_solve_stops():
    model = bw.from_arrays([[0.5, 0.2, 0.3], [1, 0, 0], [1, 0, 0]])
    q = however_far(bw.solve, model, bw.Reach([1], avoid=[2], within=50), max_rounds=2).q_values
    assert (q.per_pair[1:].tolist(), q.error[1:].tolist()) == ([1, 0], [0, 0])


def test_the_q_values_of_an_average_allow_for_the_error_of_their_own_state_s_gain(tmp_path):
    """State 0 may leave a cycle whose gain is hard to write for a state whose gain and bias are exactly 0."""
    model = bw.from_pairs([[0, 1, 0], [0, 0, 1], [0.3, 0.7, 0], [0, 0, 1]], [1.0, 0, 2, 0], [0, 0, 1, 2], [0, 1, 0, 0])
    found = bw.solve(model, bw.Average())
    back = chain_of(found.policy)[1][1][0]
    gain = (back + 2) / (back + 1)
    bw.write_solution(found, tmp_path / "average.json")
    for q in found.q_values, bw.read_solution(tmp_path / "average.json", model).q_values:
        assert abs(Fraction(q.per_pair[1]) + gain) <= q.error[1]


def test_a_worst_case_allows_for_weights_that_miss_1_and_for_rewards_that_underflow():
    for reward, weights in (1.0, [0.5, 0.5 + 5e-10]), (5e-324, [0.5, 0.5]):
        model = bw.from_pairs([[1], [1]], [reward, reward], [0, 0], [0, 1])
        found = worst_case(model, bw.Horizon(3), bw.Policy.from_weights(model, np.array(weights)), radius=0.1)
        assert_between(found.lower, [3 * Fraction(reward)], found.upper)


def test_a_target_whose_own_bounds_are_still_open_has_a_number_as_its_q_value():
    model = bw.from_pairs([[1, 0], [0, 1], [1, 0]], [0, 1, 1], [0, 1, 1], [0, 0, 1])
    ahead = Lookahead(None, 1.0, np.full(2, -np.inf), np.full(2, np.inf), True, np.array([True, False]))
    assert_q_values_hold(QValues.of(model, ahead), [0, 2, 1])


def test_a_lower_bound_on_the_start_is_rounded_down_although_the_upper_ones_are_open():
    lower, upper = bounds_under(np.full(2, 0.5), np.array([0.1, 0.2]), np.full(2, np.inf))
    assert float(lower) <= (Fraction(0.1) + Fraction(0.2)) / 2 < float(upper)
