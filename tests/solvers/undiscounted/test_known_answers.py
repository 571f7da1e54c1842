"""Published answers, closed forms, and the benchmark files of the model checkers."""

import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import bellwright as bw
from bellwright import examples


def assert_holds(solution, truth):
    """For closed forms that are exact in floating point."""
    assert (solution.lower <= truth).all()
    assert (truth <= solution.upper).all()
    assert solution.values == pytest.approx(truth, rel=1e-6, abs=0)


def line(n, ups, rewards=None, **options):
    """States 0 to n - 1 with walls at both ends, and an action for each chance of a step up."""
    state, action = np.repeat(np.arange(n), len(ups)), np.tile(np.arange(len(ups)), n)
    up, pairs = np.array(ups)[action], np.arange(len(state))
    ends = np.concatenate([np.minimum(state + 1, n - 1), np.maximum(state - 1, 0)])
    rows = sparse.csr_array((np.concatenate([up, 1 - up]), (np.tile(pairs, 2), ends)))
    return bw.from_pairs(rows, None if rewards is None else rewards[state], state, action, **options)


def test_the_hard_cases_get_their_answers(cases):
    columns = ["state", "action", "next_state", "probability", "reward"]
    for name, case in json.loads((cases / "hard.json").read_text()).items():
        if case["objective"] != "discounted" and "refuse" not in case:
            model = bw.from_table(pd.DataFrame(case["rows"], columns=columns), terminal=case.get("terminal", ()))
            solution = bw.solve(model, bw.Total() if case["objective"] == "total" else bw.Average())
            for state, value in case["values"].items():
                assert solution.value(state) == pytest.approx(float(value), rel=1e-6), name
            assert all(solution.policy[state] in best for state, best in case["best"].items()), name


def test_the_model_checkers_benchmarks_get_their_answers(corpus):
    for name, entry in json.loads((corpus / "answers.json").read_text()).items():
        if name.startswith(("qvbs/", "prism/")) and "queries" in entry:
            model = bw.read(corpus / name)
            for query in entry["queries"]:
                target = np.logical_or.reduce([model.sets[label] for label in query["target"]])
                options = {key: query[key] for key in ("minimize", "reward", "avoid") if key in query}
                solution = bw.solve(model, (bw.Reach if query["objective"] == "reach" else bw.Until)(target, **options))
                assert solution.start_value == pytest.approx(float(query["value"]), rel=2e-6, abs=0), (name, query)


def test_icu_sepsis_has_its_published_survival_rates(corpus):
    data = np.load(corpus / "icu-sepsis" / "dynamics.npz")
    model = bw.from_arrays(data["tx_mat"], data["r_mat"], axes="state,action,next").starting_at(data["d_0"])
    assert bw.solve(model, bw.Total()).start_value == pytest.approx(0.8751416996, rel=1e-6)
    assert bw.evaluate(model, bw.Total(), bw.Policy.uniform(model)).start_value == pytest.approx(0.7800709046, rel=1e-6)


def test_howards_cars_are_kept_from_age_3_to_25(cases):
    solution = bw.solve(bw.read(cases / "car_replacement.csv"), bw.Average())
    assert np.abs(solution.values) == pytest.approx(150.9458363, rel=1e-6)
    actions = list(solution.policy.actions)
    assert actions == [actions[0]] * 2 + [actions[2]] * 23 + [actions[0]] * 15
    assert actions[0] != actions[2]


def test_textbook_problems_have_their_published_values():
    assert bw.solve(examples.forest(), bw.Average()).values == pytest.approx(3.24, rel=1e-6)
    gambler = bw.solve(examples.gambler(), bw.Total())
    assert [gambler.value(capital) for capital in (25, 50, 75, 99)] == pytest.approx([0.16, 0.4, 0.64, 0.96433297])
    grid = examples.corner_grid()
    assert bw.evaluate(grid, bw.Total(), bw.Policy.uniform(grid)).values[:4] == pytest.approx([0, -14, -20, -22])
    values = bw.solve(examples.russell_norvig(), bw.Total()).values
    for published in (0.70530822, 0.65530822, 0.61141553, 0.38792491):
        assert np.abs(values - published).min() < 1e-6


@pytest.mark.parametrize(
    ("name", "value"),
    [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1), ("CliffWalkingSlippery-v1", -64.70917591), ("Taxi-v4", 7.93)],
)
def test_gymnasium_environments_have_their_totals(name, value):
    model = bw.from_gymnasium(pytest.importorskip("gymnasium").make(name))
    solution = bw.solve(model, bw.Total())
    assert solution.start_value == pytest.approx(value, rel=1e-6)
    assert bw.evaluate(model, bw.Total(), solution.policy).start_value == pytest.approx(value, rel=2e-6)


def test_the_policy_for_a_lake_without_slipping_walks_to_the_goal():
    env = pytest.importorskip("gymnasium").make("FrozenLake8x8-v1", is_slippery=False)
    policy, (state, _), is_over = bw.solve(bw.from_gymnasium(env), bw.Total()).policy, env.reset(seed=0), False
    while not is_over:
        state, reward, is_over, is_late, _ = env.step(policy[state])
        assert not is_late
    assert reward == 1


def test_a_long_fair_walk_has_its_closed_forms():
    last = 2**17
    model, i = line(last + 1, [0.5], terminal=[0, last]), np.arange(last + 1.0)
    assert_holds(bw.evaluate(model, bw.Reach(last)), i / last)
    assert_holds(bw.evaluate(model, bw.Until([0, last], reward=1)), i * (last - i))


def test_tiny_probabilities_keep_their_digits_under_the_best_policy():
    solution = bw.solve(line(401, [0.125, 0.25], terminal=[0, 400]), bw.Reach(400))
    for i, (lower, upper) in enumerate(zip(solution.lower, solution.upper, strict=True)):
        assert lower <= Fraction(3**i - 1, 3**400 - 1) <= upper
        assert upper - lower <= 1e-6 * lower


@pytest.mark.parametrize("n", [100, 400])
def test_an_astronomical_wait_is_proven_for_the_best_policy(n):
    # With one step up for three down, the climb from k to k + 1 takes 2 * (3 ** (k + 1) - 1) steps.
    solution = bw.solve(line(n, [0.125, 0.25]), bw.Until(n - 1, reward=1, minimize=True))
    assert solution.lower[0] <= sum(2 * (3 ** (k + 1) - 1) for k in range(n - 1)) <= solution.upper[0]
    assert solution.upper[0] - solution.lower[0] <= 1e-6 * solution.lower[0]


def test_the_gain_of_a_rare_event_keeps_its_digits():
    solution = bw.evaluate(line(200, [0.25], rewards=1.0 * (np.arange(200) == 199)), bw.Average())
    assert solution.lower[0] <= Fraction(2, 3**200 - 1) <= solution.upper[0]
    assert solution.gap <= 1e-6 * solution.lower[0]


def test_two_states_that_almost_never_switch_share_the_gain():
    solution = bw.evaluate(bw.from_arrays([[1, 1e-18], [2e-18, 1]], [3.0, 0.0]), bw.Average())
    assert solution.values == pytest.approx([2, 2], rel=1e-6)


def test_a_long_periodic_ring_has_the_mean_of_its_rewards():
    n = 4096
    ring = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    assert_holds(bw.evaluate(bw.from_arrays(ring, np.arange(n) % 8.0), bw.Average()), np.full(n, 3.5))


@pytest.mark.parametrize("seed", [2, 6])
def test_a_large_slippery_lake_is_proven_although_it_has_near_end_components(seed):
    side, rng = 60, np.random.default_rng(seed)
    n = side * side
    is_hole = (rng.random(n) < 0.07) & (np.arange(n) > 0)
    row, column = np.divmod(np.arange(n), side)
    steps = ((-1, 0), (0, 1), (1, 0), (0, -1))
    moved = [np.clip(row + a, 0, side - 1) * side + np.clip(column + b, 0, side - 1) for a, b in steps]
    ends = np.stack([np.stack([moved[a], moved[a - 1], moved[a - 3]], 1) for a in range(4)], 1).ravel()
    rows = sparse.csr_array((np.full(12 * n, 1 / 3), (np.arange(12 * n) // 3, ends)))
    model = bw.from_pairs(rows, None, np.arange(4 * n) // 4, np.arange(4 * n) % 4)
    solution = bw.solve(model, bw.Reach(n - 1, avoid=is_hole))
    assert "collapsed near end components" in solution.method
    assert solution.gap < 1e-6
    # Sweeps from 0 only ever give lower bounds.
    below = np.zeros(n)
    for _ in range(3000):
        below = np.where(is_hole, 0, (rows @ below).reshape(n, 4).max(1))
        below[-1] = 1
    assert (below <= solution.upper + 1e-12).all()
    earned = bw.evaluate(model, solution.objective, solution.policy)
    assert (earned.upper >= solution.lower).all()
    assert math.isclose(earned.values[0], solution.values[0], rel_tol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_banded_models_with_many_classes_get_the_gains_of_the_linear_program(seed):
    rng, n = np.random.default_rng(seed), 300
    state = np.repeat(np.arange(n), rng.integers(1, 6, n))
    pairs = np.repeat(np.arange(len(state)), 2)
    ends = np.clip(state[pairs] + rng.integers(-2, 3, len(pairs)), 0, n - 1)
    rows, rewards = sparse.csr_array((np.full(len(pairs), 0.5), (pairs, ends)), (len(state), n)), rng.random(len(state))
    model = bw.from_pairs(rows, rewards, state, np.arange(len(state)) - np.searchsorted(state, state))
    # The least g with g >= P g and g + h >= r + P h.
    own = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
    constraints = sparse.block_array([[rows - own, None], [-own, rows - own]])
    result = linprog(np.repeat([1, 0], n), constraints, np.concatenate([0 * rewards, -rewards]), bounds=(None, None))
    assert bw.solve(model, bw.Average()).values == pytest.approx(result.x[:n], rel=1e-4)


def test_a_better_gain_is_worth_a_wait_of_1e90_steps():
    rewards = np.zeros(200)
    rewards[0], rewards[199] = 1, 2
    rows = sparse.vstack([line(200, [0.25]).dynamics.rows.matrix(200), sparse.eye_array(200, format="csr")[[199]]])
    resting = bw.from_pairs(rows, [*rewards, 2], [*range(200), 199], ["walk"] * 200 + ["rest"])
    solution = bw.solve(resting, bw.Average())
    assert solution.values == pytest.approx(2, rel=1e-6)
    assert solution.policy[199] == "rest"


def test_a_choice_between_switches_of_1e_minus_20_is_proven():
    model = bw.from_pairs([[1, 1e-20], [1, 3e-20], [1e-20, 1]], [0, 0, 4], [0, 0, 1], ["slow", "quick", "slow"])
    solution = bw.solve(model, bw.Average())
    assert solution.values == pytest.approx([3, 3], rel=1e-6)
    assert solution.policy[0] == "quick"


def test_exact_fractions_are_not_begun_on_a_model_that_fills_in(monkeypatch):
    monkeypatch.setattr("bellwright.solvers.undiscounted.exact.Elimination", None)
    n, rng = 500, np.random.default_rng(0)
    rows = np.zeros((n + 1, n + 1))
    np.add.at(rows, (np.repeat(np.arange(n), 8), rng.integers(n, size=8 * n)), 1 / 16)
    rows[:n, n], rows[n, n] = 0.5, 1
    heights = np.append(rng.integers(5, size=n), 0.0)
    # No tolerance this small can be met, so every fallback has its turn.
    with pytest.raises(bw.ConvergenceError) as caught:
        bw.evaluate(bw.from_arrays(rows, 0.1 * (heights - rows @ heights)), bw.Total(), tol=1e-200)
    assert caught.value.solution.values == pytest.approx(0.1 * heights, abs=1e-9)
