from fractions import Fraction

import exact
import numpy as np
import pytest

import bellwright as bw


def earned_by(schedule, objective, last):
    values = last
    for policy in reversed(schedule.steps):
        values = exact.backed_up([[pair] for pair in exact.chain_of(policy)], values, objective.discount)
    return values


@pytest.mark.parametrize("max_rounds", [None, 2])
def test_bounds_and_loss_hold_exactly(max_rounds):
    for seed in range(80):
        model, rng = exact.random_model(seed), np.random.default_rng(seed)
        last = rng.normal(size=model.n_states) * model.reward().per_pair[0] * (seed % 2)
        objective = bw.Horizon(seed % 9, [1, 0.9, 0, 1, 0.999999][seed % 5], last)
        truth = last = [Fraction(value) for value in last]
        for _ in range(objective.steps):
            truth = exact.backed_up(exact.pairs_of(model), truth, objective.discount, exact.best_of(model))
        solution = exact.however_far(bw.solve, model, objective, max_rounds=max_rounds)
        exact.assert_between(solution.lower, truth, solution.upper)
        earned = earned_by(solution.policy, objective, last)
        assert max(abs(a - b) for a, b in zip(truth, earned, strict=True)) <= solution.policy_loss
        again = bw.evaluate(model, objective, solution.policy)
        exact.assert_between(again.lower, earned, again.upper)


def test_a_random_policy_is_evaluated_within_its_bounds():
    for seed in range(40):
        model = exact.random_model(seed)
        policy, truth = bw.Policy.uniform(model), [0] * model.n_states
        for _ in range(6):
            truth = exact.backed_up([[pair] for pair in exact.chain_of(policy)], truth, 1)
        solution = bw.evaluate(model, bw.Horizon(6), policy)
        exact.assert_between(solution.lower, truth, solution.upper)


def invest_or_cash():
    return bw.from_pairs([[1, 0], [0, 1], [0, 1]], [1, 0, 2], [0, 0, 1], ["cash", "invest", "cash"])


def test_the_policy_changes_as_the_end_nears():
    solution = bw.solve(invest_or_cash(), bw.Horizon(4))
    assert [solution.policy.at(step)[0] for step in range(4)] == ["invest", "invest", "cash", "cash"]
    assert solution.q_values[0] == pytest.approx({"cash": 5, "invest": 6})


def test_a_horizon_of_a_billion_steps_ends_once_the_values_rise_evenly():
    solution = bw.solve(invest_or_cash(), bw.Horizon(10**9))
    assert solution.rounds < 2000
    assert solution.lower[0] <= 2 * (10**9 - 1) <= solution.upper[0] < solution.lower[0] + 1
    assert (solution.policy.at(0)[0], solution.policy.at(10**9 - 1)[0]) == ("invest", "cash")


def test_a_huge_penalty_elsewhere_leaves_small_values_their_digits():
    model = bw.from_pairs([[1, 0], [0, 1], [0, 1]], [0.1, 5, -1e12], [0, 0, 1], [0, 1, 0])
    solution = bw.solve(model, bw.Horizon(50))
    assert solution.values[0] == pytest.approx(9.9)
    assert solution.upper[0] - solution.lower[0] < 1e-9


def test_other_methods_and_schedules_of_another_length_are_refused():
    model = invest_or_cash()
    with pytest.raises(bw.ModelError, match="linear_program"):
        bw.solve(model, bw.Horizon(3), method="linear_program")
    with pytest.raises(bw.ModelError, match="covers 3 steps"):
        bw.evaluate(model, bw.Horizon(4), bw.solve(model, bw.Horizon(3)).policy)


def test_a_long_horizon_is_not_cut_short_where_that_would_drown_a_small_value():
    solution = bw.solve(bw.from_arrays(np.eye(3), [1e12, 1e-3, 0]), bw.Horizon(3000, 0.9))
    assert solution.lower[1] == pytest.approx(0.01, rel=1e-9)


def test_a_value_that_underflows_is_still_within_its_bounds():
    assert bw.solve(bw.from_arrays([[1]], [0]), bw.Horizon(400, 0.1, [1])).upper[0] > 0


@pytest.mark.parametrize("discount", [1, 0.5])
def test_steps_taken_many_at_a_time_give_what_single_ones_do(discount):
    for seed in range(20):
        model = exact.random_model(seed)
        objective = bw.Horizon(60, discount, 1e12 * np.cos(np.arange(model.n_states)))
        batched, single = bw.solve(model, objective), bw.solve(model, objective, trace=True)
        assert np.array_equal([batched.lower, batched.upper], [single.lower, single.upper])
        assert (list(batched.policy.steps), batched.rounds) == (list(single.policy.steps), 60)
        again, singly = (bw.evaluate(model, objective, single.policy, trace=trace) for trace in (False, True))
        assert np.array_equal([again.lower, again.upper], [singly.lower, singly.upper])


def test_the_runs_of_a_schedule_cover_its_steps():
    schedule = bw.solve(bw.examples.maintenance(), bw.Horizon(40)).policy
    runs = list(schedule.runs())
    assert 1 < len(runs) < 20
    assert [policy for steps, policy in runs for _ in steps] == [schedule.at(step) for step in range(40)]


def race(chance):
    """From state 0, half the time on to an end: with this chance to state 1, and otherwise to state 2."""
    return bw.from_arrays([[0.5, chance, 0.5 - chance], [0, 1, 0], [0, 0, 1]], [0, 0, 0])


@pytest.mark.parametrize(("chance", "steps"), [(1e-12, 5000), (1e-9, 10**8), (1e-200, 10**6)])
def test_a_small_probability_keeps_its_digits_over_a_long_horizon(chance, steps):
    solution = bw.solve(race(chance), bw.Reach([1], within=steps))
    assert solution.rounds < 3000
    assert 2 * chance * (1 - 1e-6) < solution.lower[0] <= 2 * chance <= solution.upper[0] < 2 * chance * (1 + 1e-6)


def test_a_probability_that_grows_by_less_than_the_rounding_of_1_is_not_taken_for_settled():
    solution = bw.solve(bw.from_arrays([[1, 1e-18], [0, 1]], [0, 0]), bw.Reach([1], within=5000))
    assert solution.values[0] == pytest.approx(5e-15, rel=1e-9, abs=0)


def test_growth_too_slow_for_rounding_to_show_stays_within_the_bounds():
    # Each step rounds back to the same values, yet 1e11 of them add 1e-6.
    solution = bw.solve(bw.from_arrays([[1]], [1e-17]), bw.Horizon(10**11, 1, [1]))
    assert solution.lower[0] <= 1 + Fraction(1e-17) * 10**11 <= solution.upper[0]


def test_a_horizon_whose_rounding_drowns_the_values_is_an_error():
    with pytest.raises(bw.ConvergenceError, match="rounding"):
        bw.solve(race(0.1), bw.Reach([1], within=10**18))


def test_reach_takes_a_schedule_of_any_kind_and_leaves_it_as_it_was():
    model, other = invest_or_cash(), invest_or_cash()
    solved = bw.solve(model, bw.Horizon(4)).policy
    listed = type(solved)(model, solved.choice, None, list(solved.steps))
    for schedule in (solved, listed):
        assert bw.evaluate(other, bw.Reach([model.states[1]], within=4), schedule).values[0] == pytest.approx(
            bw.evaluate(model, bw.Reach([model.states[1]], within=4), solved.at(0)).values[0]
        )
        assert schedule.at(0).model is model


def test_a_number_of_steps_may_be_written_as_a_float():
    assert bw.Horizon(1e3) == bw.Horizon(1000)
    assert len(bw.solve(bw.examples.forest(), bw.Horizon(1e3)).policy.steps) == 1000


@pytest.mark.parametrize("discount", [1.011, 2])
def test_a_horizon_may_weigh_later_steps_more(discount):
    for seed in range(10):
        model = exact.random_model(seed)
        truth = [0] * model.n_states
        for _ in range(12):
            truth = exact.backed_up(exact.pairs_of(model), truth, discount, exact.best_of(model))
        solution = bw.solve(model, bw.Horizon(12, discount))
        exact.assert_between(solution.lower, truth, solution.upper)


@pytest.mark.parametrize(("steps", "discount"), [(5, 95), (10**9, 1.01)])
def test_a_percentage_or_an_overflowing_weight_is_no_discount(steps, discount):
    with pytest.raises(bw.ModelError, match="discount"):
        bw.Horizon(steps, discount)
