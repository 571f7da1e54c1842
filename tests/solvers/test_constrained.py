from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from exact import assert_between, chain_of, however_far
from scipy.optimize import linprog

import bellwright as bw
from bellwright import InfeasibleError, solve_constrained
from bellwright.model import Reward
from bellwright.solvers.constrained import generation, neighbourhood
from bellwright.solvers.constrained.master import best_mixture
from bellwright.solvers.constrained.pricing import Hint
from bellwright.solvers.constrained.stationary import StationaryPricing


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
    if seed % 5 < 2:  # as with many budgets
        monkeypatch.setattr("bellwright.solvers.constrained.stationary.EVALUATED_BUDGETS", 0)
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
        solve_constrained(driver, bw.Total(), at_most={"fuel": 1})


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
    totals = StationaryPricing.rough_totals
    monkeypatch.setattr(StationaryPricing, "rough_totals", lambda *arguments: totals(*arguments) - 1)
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


def occupancy_program(model, objective, at_most=(), at_least=(), each_step_at_most=()):
    """The best value by HiGHS from dense matrices, or None if there is no policy. Then the duals of the budgets."""
    own = np.eye(model.n_states)[model.dynamics.pair_state].T
    arriving, discount = model.dynamics.pair_rows().matrix(model.n_states).toarray().T, objective.step_discount
    weights, inflow, flow = np.ones(1), model.start, own - discount * arriving
    if steps := objective.n_steps:
        weights, inflow = discount ** np.arange(steps), np.pad(model.start, (0, (steps - 1) * model.n_states))
        flow = np.kron(np.eye(steps), own) - np.kron(np.eye(steps, k=-1), arriving)
    elif discount == 1:
        flow, inflow = np.vstack([flow, np.ones(model.n_pairs)]), np.append(0 * inflow, 1)
    pays = {name: reward.per_pair for name, reward in model.rewards.items()}
    rows = [(np.kron(weights, pays[name]), limit) for name, limit in dict(at_most).items()]
    rows += [(-np.kron(weights, pays[name]), -limit) for name, limit in dict(at_least).items()]
    for name, caps in dict(each_step_at_most).items():
        rows += zip(np.kron(np.eye(steps), pays[name]), np.broadcast_to(caps, steps), strict=True)
    worth, sign = np.kron(weights, pays[objective.reward]), objective.sign(model)
    if steps:
        worth[-model.n_pairs :] += discount**steps * objective.last_values(model) @ arriving
    found = linprog(-sign * worth, *zip(*rows, strict=True), flow, inflow)
    return (-sign * found.fun, -found.ineqlin.marginals) if found.success else (None, None)


def assert_as_good_as_the_program(model, objective, **budgets):
    truth, _ = occupancy_program(model, objective, **budgets)
    if truth is None:
        with pytest.raises(InfeasibleError):
            solve_constrained(model, objective, **budgets)
        return None
    solution = solve_constrained(model, objective, **budgets)
    assert solution.start_value == pytest.approx(truth, rel=2e-6, abs=1e-7)
    assert objective.sign(model) * (truth - solution.start_value) <= solution.policy_loss + 1e-9 * (1 + abs(truth))
    assert all(solution.spending[name] <= x + 1e-7 * (1 + abs(x)) for name, x in budgets.get("at_most", {}).items())
    assert all(solution.spending[name] >= x - 1e-7 * (1 + abs(x)) for name, x in budgets.get("at_least", {}).items())
    for name, caps in budgets.get("each_step_at_most", {}).items():
        assert (solution.spending_by_step[name] <= np.add(caps, 1e-8)).all()
    return solution


def round_model(rng):
    n, actions = rng.integers(1, 5), rng.integers(2, 4)
    rows = np.eye(n)[rng.integers(n, size=(n * actions, rng.integers(1, 3)))].mean(axis=1)
    costs = {name: rng.choice([0, 0, 0.4, 1, 1, 2, -1][: rng.integers(5, 8)], n * actions) for name in "abc"}
    return bw.from_pairs(rows, None, np.repeat(range(n), actions), np.tile(range(actions), n), costs=costs, start=0)


def just_met(rng, model, objective):
    """Limits that some policy meets exactly, often the thriftiest."""
    policy = bw.Policy.of(model, rng.integers(len(model.actions), size=model.n_states))
    if rng.random() < 0.5:
        policy = bw.solve(model, replace(objective, reward="b")).policy
    totals = {name: round(bw.evaluate(model, replace(objective, reward=name), policy).start_value, 12) for name in "bc"}
    kinds = [{"at_most": {"b": totals["b"]}}, {"at_most": totals}, {"at_most": totals, "at_least": {"c": totals["c"]}}]
    return kinds[rng.integers(3)]


@pytest.mark.parametrize("seed", range(10))
def test_budgets_that_are_met_exactly_in_models_with_round_numbers(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        model, discount = round_model(rng), rng.choice([0.5, 0.75, 0.9])
        objective = bw.Horizon(3, discount, reward="a") if rng.random() < 0.2 else bw.Discounted(discount, reward="a")
        assert assert_as_good_as_the_program(model, objective, **just_met(rng, model, objective))


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("setting", [("MOST_ENTRIES", 10**6), ("MOST_ENTRIES", 0), ("FEW_BUDGETS", 99)])
def test_budgets_over_a_horizon_agree_with_the_linear_program(seed, setting, monkeypatch):
    monkeypatch.setattr(generation, *setting)
    model, rng = costly_model(seed), np.random.default_rng(seed)
    objective = bw.Horizon(5, [1, 0.9, 1.5][seed % 3], rng.random(6), reward="profit")
    jobs = bw.evaluate(model, replace(objective, reward="jobs", terminal_values=None), bw.Policy.uniform(model))
    budgets = [{"each_step_at_most": {"fuel": 0.45}}, {"each_step_at_most": {"fuel": 0.3 + rng.random(5)}}, {}]
    budgets = budgets[seed // 6] | {"at_least": {"jobs": jobs.start_value}}
    if (solution := assert_as_good_as_the_program(model, objective, **budgets)) and seed % 3 and seed < 12:
        prices = [solution.prices["jobs"], *solution.prices_by_step["fuel"]]
        assert prices == pytest.approx(occupancy_program(model, objective, **budgets)[1], rel=1e-2, abs=1e-5)


@pytest.mark.parametrize("discount", [0, 1e-200, 0.5, 2])
def test_a_cap_in_each_step_gives_a_stochastic_schedule_with_prices(driver, discount):
    caps = np.array([1, 0.5, np.inf, 3])
    solution = solve_constrained(driver, bw.Horizon(4, discount, reward="fares"), each_step_at_most={"fuel": caps})
    caps[:] = 0
    table, weights = solution.step_table(), float(discount) ** np.arange(4)
    assert table["fuel_cap"].tolist() == [1, 0.5, np.inf, 3]
    assert solution.start_value == pytest.approx(weights @ [1.5, 0.75, 3, 3])
    assert table["fuel_price"].tolist() == pytest.approx(weights * [1.5, 1.5, 0, 0], abs=1e-5)
    assert solution.policy.at(0).probabilities(0) == pytest.approx({"wait": 0.5, "drive": 0.5})
    assert "raising each cap" in repr(solution)


def test_bounds_on_the_spending_by_step_hold_the_exact_amounts():
    model = costly_model(4)
    solution = solve_constrained(model, bw.Horizon(8, reward="profit"), each_step_at_most={"fuel": 0.55})
    mass, amounts = list(map(Fraction, model.start)), []
    for policy in solution.policy.steps:
        chain = chain_of(replace(policy, model=replace(model, rewards={"fuel": model.rewards["fuel"]})))
        amounts.append(sum(m * reward for m, (reward, _) in zip(mass, chain, strict=True)))
        mass = [sum(m * row.get(j, 0) for m, (_, row) in zip(mass, chain, strict=True)) for j in range(6)]
    lower, upper = solution.spending_bounds_by_step["fuel"]
    assert_between(lower, amounts, upper)
    assert (upper - lower).max() < 1e-12


def test_a_cap_that_cannot_be_kept_is_named_with_its_step(driver):
    with pytest.raises(InfeasibleError, match="no policy keeps fuel at most -1 in step 2"):
        solve_constrained(driver, bw.Horizon(5, reward="fares"), each_step_at_most={"fuel": [1, 1, -1, 1, 1]})


@pytest.mark.parametrize(
    ("objective", "cap", "message"),
    [
        (FARES, 1, "needs a number of steps"),
        (bw.Horizon(3, reward="fares"), [1, 2], "2 caps, but the horizon has 3"),
        (bw.Horizon(3, reward="fares"), [1, np.nan, 2], "must be a number"),
        (bw.Horizon(3, reward="fares"), "1", "must be a number"),
        (bw.Horizon(10**9, reward="fares"), 1, "more budgets than the limit"),
    ],
)
def test_refuses_caps_that_make_no_sense(driver, objective, cap, message):
    with pytest.raises(bw.ModelError, match=message):
        solve_constrained(driver, objective, each_step_at_most={"fuel": cap})


def with_many_budgets(seed, n, count, objective):
    rng, model = np.random.default_rng(seed), costly_model(3 * seed + 1, n)
    more = {f"cost {i}": Reward(rng.random(3 * n), None, True) for i in range(count)}
    model = replace(model, rewards=model.rewards | more)
    uniform = bw.Policy.uniform(model)
    return model, {name: bw.evaluate(model, replace(objective, reward=name), uniform).start_value for name in more}


def test_thirty_budgets_take_a_few_rounds():
    objective = bw.Discounted(0.96, reward="profit")
    model, limits = with_many_budgets(0, 93, 30, objective)
    assert assert_as_good_as_the_program(model, objective, at_most=limits).rounds <= 3
    assert not assert_as_good_as_the_program(model, objective, at_most={name: x / 2 for name, x in limits.items()})


def test_a_fault_in_the_linear_program_only_costs_rounds(monkeypatch):
    objective = bw.Discounted(0.9, reward="profit")
    model, limits = with_many_budgets(1, 10, 5, objective)
    hint = Hint(np.ones(6), np.random.default_rng(0).random(30), 1e9)
    monkeypatch.setattr("bellwright.solvers.constrained.generation.hint_from_program", lambda _: hint)
    assert assert_as_good_as_the_program(model, objective, at_most=limits)


@pytest.mark.parametrize("seed", range(8))
def test_average_budgets_agree_with_the_linear_program(seed):
    rng, objective = np.random.default_rng(seed), bw.Average(reward="profit")
    rows = rng.dirichlet(np.full(8, 0.2), 24) + np.eye(8)[0] / 10
    costs = {f"cost {i}": rng.random(24) for i in range(1 + seed % 4 * 2)}
    pairs = np.repeat(range(8), 3), np.tile(range(3), 8)
    model = bw.from_pairs(rows, {"profit": rng.random(24)}, *pairs, costs=costs, start=3, normalize=True)
    assert_as_good_as_the_program(model, objective, at_most=dict.fromkeys(costs, 0.5))


def two_towns(*moves):
    """Staying in state 1 earns 1 for 2 of fuel, and staying in state 2 earns nothing."""
    states, ends = np.transpose([(0, 1), (0, 2), (1, 1), (2, 2), *moves])
    is_busy = (states == 1) & (ends == 1)
    return bw.from_pairs(np.eye(3)[ends], 1.0 * is_busy, states, ends, costs={"fuel": 2.0 * is_busy}, start=0)


def test_a_multichain_average_is_right_where_the_start_can_draw_lots():
    solution = solve_constrained(two_towns(), bw.Average(), at_most={"fuel": 0.5})
    assert solution.policy.probabilities(0) == pytest.approx({1: 0.25, 2: 0.75})
    assert solution.start_value == pytest.approx(0.25)


def test_a_multichain_average_that_no_stationary_policy_attains_is_refused():
    with pytest.raises(bw.ModelError, match="multichain"):
        solve_constrained(two_towns((1, 2)).starting_at(1), bw.Average(), at_most={"fuel": 0.5})


@pytest.mark.parametrize("escaping", [1e-11, 1.0])
def test_a_search_near_the_start_gives_the_answer_of_the_whole_model(escaping, monkeypatch):
    """Even if it stops at a neighbourhood that is far too small."""
    rng, n = np.random.default_rng(0), 600
    successors = (np.repeat(range(n), 2)[:, None] + rng.integers(-2, 3, (2 * n, 2))) % n
    pays, pairs = rng.random((2, 2 * n)), (np.repeat(range(n), 2), np.tile(range(2), n))
    model = bw.from_pairs(np.eye(n)[successors].mean(axis=1), pays[0], *pairs, costs={"fuel": pays[1]}, start=5)
    monkeypatch.setattr(neighbourhood, "FEWEST_STATES", 4)
    monkeypatch.setattr(neighbourhood, "ESCAPING", escaping)
    monkeypatch.setattr(neighbourhood, "LARGEST_SHARE", 0.5)
    objective = bw.Discounted(0.7, reward="reward")
    assert assert_as_good_as_the_program(model, objective, at_most={"fuel": usual(model, 0.7, "fuel") * 0.9})


def test_the_time_limit_reaches_the_solves_within_a_round():
    model = costly_model(23, 200)
    with pytest.raises(bw.ConvergenceError, match="time_limit=1e-09") as stopped:
        solve_constrained(model, bw.Discounted(0.99, reward="profit"), at_most={"fuel": 30}, time_limit=1e-9)
    assert (stopped.value.solution.rounds, stopped.value.solution.is_within_budgets) == (1, False)


def test_ctrl_c_leaves_the_best_policy_so_far(driver):
    def interrupt(progress):
        if progress.rounds == 2 and not pressed:
            pressed.append(True)
            raise KeyboardInterrupt

    pressed = []
    with pytest.raises(bw.Interrupted) as stopped:
        solve_constrained(driver, FARES, at_most={"fuel": 5, "boredom": 9}, progress=interrupt)
    assert stopped.value.solution.rounds == 2


def test_thirty_caps_on_a_larger_model_take_a_few_rounds():
    model, objective = costly_model(22, 60), bw.Horizon(30, 0.96, reward="profit")
    model = model.starting_at(np.full(60, 1 / 60))
    solution = solve_constrained(model, objective, each_step_at_most={"fuel": 0.35}, max_rounds=3)
    assert solution.spending_by_step["fuel"] == pytest.approx(np.full(30, 0.35), rel=1e-5)
    assert solution.policy_loss <= 1e-6 * solution.start_value


@pytest.mark.parametrize("setting", [("MOST_ENTRIES", 10**6), ("MOST_ENTRIES", 0), ("FEW_BUDGETS", 99)])
def test_the_model_and_the_discount_may_change_with_the_step(driver, setting, monkeypatch):
    """In rush hour there is also a sprint, which earns 5 for 2 of fuel."""
    monkeypatch.setattr(generation, *setting)
    costs, actions = {"fuel": [2, 0, 2], "boredom": [0, 1, 0]}, ["sprint", "wait", "drive"]
    rush = bw.from_pairs(np.ones((3, 1)), {"fares": [5, 0, 3]}, [0] * 3, actions, costs=costs, start=0)
    model, objective = bw.by_step([driver, rush, rush, driver]), bw.Horizon(4, [1, 0.5, 0.5, 1], reward="fares")
    solution = solve_constrained(model, objective, each_step_at_most={"fuel": 1})
    assert solution.start_value == pytest.approx(1.5 + 2.5 + 1.25 + 0.375)
    assert solution.prices_by_step["fuel"] == pytest.approx([1.5, 2.5, 1.25, 0.375], rel=1e-4)
    assert solution.policy.at(1).probabilities(0) == pytest.approx({"sprint": 0.5, "wait": 0.5}, rel=1e-4)
    assert "fuel price" in repr(solution)


@pytest.mark.parametrize(
    "objective",
    [
        bw.Horizon(3, reward="profit", counting="end"),
        bw.Horizon(3, dict(enumerate([0.5, 1] * 3)), reward="profit"),
    ],
)
def test_other_ways_to_count_a_horizon_are_refused(objective):
    with pytest.raises(bw.ModelError, match="at the start of its step, with one discount"):
        solve_constrained(costly_model(1), objective, each_step_at_most={"fuel": 1})


def test_a_negative_price_proves_nothing(driver, monkeypatch):
    """Taken at its word, it would bound the value by 30 + 5 * 20 - 5 * 30."""
    hint = Hint(np.array([1.0, -5, 0, 0, 0]), np.ones(2), 1.0)
    monkeypatch.setattr(generation, "hint_from_program", lambda _: hint)
    limits = {"at_most": {"fuel": 30, "boredom": 9}, "at_least": {"fuel": 1, "boredom": 5}}
    solution = solve_constrained(driver, FARES, **limits)
    assert solution.start_value == pytest.approx(15)
