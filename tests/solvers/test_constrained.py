from dataclasses import replace

import numpy as np
import pytest
from exact import however_far
from scipy.optimize import linprog

import bellwright as bw
from bellwright import InfeasibleError, solve_constrained
from bellwright.solvers.constrained.master import best_mixture
from bellwright.solvers.constrained.problem import BudgetedProblem


def costly_model(seed, n=6, scale=1.0):
    rng = np.random.default_rng(seed)
    rows = rng.random((3 * n, n)) * (rng.random((3 * n, n)) < 2 / n)
    rows[np.arange(3 * n), rng.integers(n, size=3 * n)] += 0.1
    draw = (lambda: rng.integers(3, size=3 * n) * 1.0) if seed % 3 == 0 else (lambda: rng.random(3 * n))
    rewards, costs = {"profit": scale * draw(), "jobs": draw()}, {"fuel": draw() / scale}
    return bw.from_pairs(
        rows, rewards, np.repeat(range(n), 3), np.tile(range(3), n), costs=costs, start=0, normalize=True
    )


def by_highs(model, discount, fuel, jobs):
    """The linear program over how often each pair is taken."""
    own = np.eye(model.n_states)[model.dynamics.pair_state]
    flow = (own - discount * model.dynamics.pair_rows().matrix(model.n_states).toarray()).T
    per_pair = {name: reward.per_pair for name, reward in model.rewards.items()}
    return linprog(-per_pair["profit"], [per_pair["fuel"], -per_pair["jobs"]], [fuel, -jobs], flow, model.start)


def usual(model, discount, name):
    return bw.evaluate(model, bw.Discounted(discount, reward=name), bw.Policy.uniform(model)).start_value


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_linear_program(seed, monkeypatch):
    if seed % 5 < 2:  # count the visits as in a large model
        monkeypatch.setattr("bellwright.explain.flow.PROVEN_ENTRIES", 0)
    model, discount = costly_model(seed, 200 if seed > 21 else 6), [0.5, 0.9, 0.99, 0.999][seed % 4]
    tightness = [1, 0.9, 0.7][seed // 4 % 3]
    fuel, jobs = tightness * usual(model, discount, "fuel"), usual(model, discount, "jobs") / tightness
    budgets, truth = {"at_most": {"fuel": fuel}, "at_least": {"jobs": jobs}}, by_highs(model, discount, fuel, jobs)
    if not truth.success:
        with pytest.raises(InfeasibleError):
            solve_constrained(model, bw.Discounted(discount), **budgets)
        return
    solution = solve_constrained(model, bw.Discounted(discount), **budgets)
    assert solution.start_value == pytest.approx(-truth.fun, rel=2e-6)
    assert -truth.fun - solution.start_value <= solution.policy_loss + 1e-9 <= 2e-6 * -truth.fun + 1e-9
    assert solution.spending["fuel"] <= fuel * (1 + 1e-6)
    assert solution.spending["jobs"] >= jobs * (1 - 1e-6)
    if seed % 3:  # whole-number rewards tie, and then prices need not be unique
        assert list(solution.prices.values()) == pytest.approx(-truth.ineqlin.marginals, rel=1e-2, abs=1e-6)


@pytest.fixture
def driver():
    """One state: driving earns 3 for 2 of fuel, and a policy lasts 10 steps in effect."""
    costs = {"fuel": [0, 2], "boredom": [1, 0]}
    return bw.from_pairs([[1], [1]], {"fares": [0, 3]}, [0, 0], ["wait", "drive"], costs=costs, start=0)


FARES = bw.Discounted(0.9, reward="fares")


def test_a_tight_budget_makes_the_policy_random_and_has_a_price(driver):
    solution = solve_constrained(driver, FARES, at_most={"fuel": 5, "boredom": 9})
    assert solution.policy.probabilities(0) == pytest.approx({"wait": 0.75, "drive": 0.25})
    assert solution.start_value == pytest.approx(7.5)
    assert solution.prices == pytest.approx({"fuel": 1.5, "boredom": 0})
    assert solution.spending == pytest.approx({"fuel": 5, "boredom": 7.5})
    assert "fuel at most 5" in repr(solution)


def test_a_cost_is_minimised_subject_to_a_least_reward(driver):
    solution = solve_constrained(driver, bw.Discounted(0.9, reward="fuel"), at_least={"fares": 6})
    assert (solution.start_value, solution.prices["fares"]) == pytest.approx((4, 2 / 3))


@pytest.mark.parametrize(("budgets", "value"), [({"fuel": 0}, 0), ({"fuel": 20}, 30), ({"fuel": 8, "boredom": 6}, 12)])
def test_a_budget_may_be_met_only_just(driver, budgets, value):
    assert solve_constrained(driver, FARES, at_most=budgets).start_value == pytest.approx(value, abs=1e-6)


def test_a_total_may_be_held_between_two_limits(driver):
    solution = solve_constrained(driver, FARES, at_most={"fuel": 5}, at_least={"fuel": 5})
    assert solution.start_value == pytest.approx(7.5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    plain, scaled = costly_model(1), costly_model(1, scale=scale)
    fuel, objective = usual(plain, 0.9, "fuel"), bw.Discounted(0.9, reward="profit")
    one, other = (
        solve_constrained(plain, objective, at_most={"fuel": fuel}),
        solve_constrained(scaled, objective, at_most={"fuel": fuel / scale}),
    )
    assert other.start_value / scale == pytest.approx(one.start_value)


def test_says_how_near_a_policy_can_come(driver):
    with pytest.raises(InfeasibleError, match=r"no policy keeps fares at least 31: the most .* is 30\.0"):
        solve_constrained(driver, bw.Discounted(0.9, reward="fuel"), at_least={"fares": 31})
    with pytest.raises(InfeasibleError, match=r"together: fuel at most 8 .* and boredom at most 5\.999"):
        solve_constrained(driver, FARES, at_most={"fuel": 8, "boredom": 5.999})


def test_a_limit_leaves_a_policy_within_the_budgets():
    model = costly_model(23, 200)
    fuel = usual(model, 0.9, "fuel") * 0.8
    with pytest.raises(bw.ConvergenceError, match="max_rounds") as stopped:
        solve_constrained(model, bw.Discounted(0.9, reward="profit"), at_most={"fuel": fuel}, max_rounds=3)
    solution = stopped.value.solution
    assert solution.spending["fuel"] <= fuel * (1 + 1e-6)
    assert solution.start_value + solution.policy_loss >= -by_highs(model, 0.9, fuel, 0).fun


def test_refuses_what_is_ill_posed(driver):
    with pytest.raises(bw.ModelError, match="where it starts"):
        solve_constrained(replace(driver, start=None), FARES, at_most={"fuel": 1})
    with pytest.raises(bw.ModelError, match="no reward 'gas'"):
        solve_constrained(driver, FARES, at_most={"gas": 1})
    with pytest.raises(bw.ModelError, match="several rewards"):
        solve_constrained(driver, bw.Discounted(0.9), at_most={"fuel": 1})
    with pytest.raises(bw.ModelError, match="a discount below 1"):
        solve_constrained(driver, bw.Horizon(3), at_most={"fuel": 1})


def one_state(rewards, **costs):
    count = len(rewards)
    return bw.from_pairs(np.ones((count, 1)), rewards, [0] * count, range(count), costs=costs, start=0)


@pytest.mark.parametrize("huge", [1e9, 1e12, 1e18])
def test_a_huge_cost_on_the_best_paid_action_does_not_loosen_its_budget(huge):
    model = one_state([0, 3, 4], fuel=[0, 2, huge])
    solution = solve_constrained(model, bw.Discounted(0.9), at_most={"fuel": 5})
    assert (solution.start_value, solution.spending["fuel"]) == pytest.approx((7.5, 5))
    with pytest.raises(InfeasibleError, match="the least that any policy reaches is 0"):
        solve_constrained(model, bw.Discounted(0.9), at_most={"fuel": -1e-3})


def test_a_huge_penalty_on_the_thriftiest_action_does_not_cost_digits():
    model = one_state([-1e12, 1, 2.5, 3], fuel=[0, 1, 2, 3])
    solution = solve_constrained(model, bw.Discounted(0.9), at_most={"fuel": 25})
    assert solution.start_value == pytest.approx(27.5)
    assert solution.policy_loss < 1e-4


def test_a_limit_far_below_what_the_best_policy_spends_is_kept():
    solution = solve_constrained(one_state([0, 1, 2], risk=[0, 1e-12, 1]), bw.Discounted(0.9), at_most={"risk": 5e-12})
    assert (solution.start_value, solution.spending["risk"]) == pytest.approx((5, 5e-12), rel=1e-6, abs=0)


def test_a_search_that_stalls_proves_nothing(driver, monkeypatch):
    column = BudgetedProblem.column

    def too_cautious(*arguments):
        found = column(*arguments)
        return found._replace(totals=found.totals - 1)

    monkeypatch.setattr(BudgetedProblem, "column", too_cautious)
    solution = however_far(solve_constrained, driver, FARES, at_most={"fuel": 0.5})
    assert solution.spending["fuel"] <= 0.5
    assert solution.start_value + solution.policy_loss >= 0.75


def test_a_limit_before_the_budgets_are_met_says_by_how_much_they_are_missed(driver):
    with pytest.raises(bw.ConvergenceError, match=r"found or ruled out\. .* misses fuel at most 8 by 12"):
        solve_constrained(driver, FARES, at_most={"fuel": 8, "boredom": 7}, max_rounds=1)


def test_a_tol_out_of_reach_still_leaves_the_budgeted_solution(driver):
    with pytest.raises(bw.ConvergenceError) as stopped:
        solve_constrained(driver, FARES, at_most={"fuel": 5}, tol=1e-20)
    assert stopped.value.solution.spending["fuel"] == pytest.approx(5)


@pytest.mark.parametrize("seed", range(40))
def test_the_best_mixture_agrees_with_highs_as_policies_are_added(seed):
    rng, mixture = np.random.default_rng(seed), None
    values, surpluses = rng.integers(-3, 4, 6) / 2, rng.integers(-2, 3, (6, 1 + seed % 3)) / 2
    for count in (1, 3, 6):
        worth, spare = values[:count], surpluses[:count]
        mixture = best_mixture(worth, spare, np.ones(spare.shape[1]), mixture)
        truth = linprog(-worth, -spare.T, 0 * spare[0], np.ones((1, count)), [1])
        assert (mixture.miss == 0) == truth.success
        if truth.success:
            assert (mixture.shares @ worth, max(worth + spare @ mixture.prices)) == pytest.approx([-truth.fun] * 2)
        else:
            assert (min(mixture.shares @ spare), max(spare @ mixture.prices)) == pytest.approx([-mixture.miss] * 2)
