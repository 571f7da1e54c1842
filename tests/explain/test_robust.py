from fractions import Fraction
from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from exact import DISCOUNTS, assert_between, chain_values, however_far, random_model
from scipy import sparse

import bellwright as bw
from bellwright.explain import best_case, worst_case
from bellwright.model import Draft, Labels, Rows, assemble


def corners(lower, upper):
    """Every vertex of a row's intervals: each order of filling up the outcomes gives one."""
    found = set()
    for order in permutations(range(len(lower))):
        row, spare = list(lower), 1 - sum(lower)
        for i in order:
            row[i] += (added := min(spare, upper[i] - lower[i]))
            spare -= added
        found.add(tuple(row))
    return found


def options_of(model, radius=None, table=None):
    """For each state and pair, the (reward, row) at each corner, in exact arithmetic."""
    reward, (offsets, successors, probabilities) = model.reward(), model.dynamics.pair_rows()
    pairs = []
    for pair in range(model.n_pairs):
        entries = range(offsets[pair], offsets[pair + 1])
        pays = [reward.per_pair[pair] if reward.per_entry is None else reward.per_entry[k] for k in entries]
        ends, row = successors[entries].tolist(), [Fraction(probabilities[k]) for k in entries]
        if table is None:
            limits = [(max(p / sum(row) - Fraction(radius), 0), p / sum(row) + Fraction(radius)) for p in row]
        else:
            given = table[(table.state == model.dynamics.pair_state[pair]) & (table.action == model.action_of(pair))]
            pays = [dict(zip(ends, pays, strict=True)).get(end, reward.per_pair[pair]) for end in given.next_state]
            ends, limits = (
                list(given.next_state),
                [map(Fraction, one) for one in zip(given.lower, given.upper, strict=True)],
            )
        pairs.append(
            [
                (
                    sum(p * Fraction(pay) for p, pay in zip(corner, pays, strict=True)),
                    dict(zip(ends, corner, strict=True)),
                )
                for corner in corners(*zip(*limits, strict=True))
            ]
        )
    return [pairs[model.pairs_of(state)] for state in range(model.n_states)]


def senses(model, case):
    """How we choose, and how the probabilities do."""
    ours, theirs = (min, max) if model.reward().is_cost else (max, min)
    return ours, theirs if case is worst_case else ours


def worth(option, values, discount):
    return option[0] + Fraction(discount) * sum(p * values[j] for j, p in option[1].items())


def extreme_values(mixtures, discount, pick):
    """Policy iteration over the corners, for the (weight, corners) of each state's actions."""
    values, last = [0] * len(mixtures), None
    while values != last:
        chain = []
        for mixture in mixtures:
            picked = [(w, pick(options, key=lambda one: worth(one, values, discount))) for w, options in mixture]
            row = {j: sum(w * one[1].get(j, 0) for w, one in picked) for j in range(len(mixtures))}
            chain.append((sum(w * one[0] for w, one in picked), row))
        last, values = values, chain_values(chain, discount)
    return values


def mixtures_of(options, policy):
    weights = np.zeros(policy.model.n_pairs)
    weights[policy.support()[0]] = policy.support()[1]
    shares = [[Fraction(w) for w in weights[policy.model.pairs_of(state)]] for state in range(len(options))]
    return [
        [(w / sum(ws), one) for w, one in zip(ws, own, strict=True)] for ws, own in zip(shares, options, strict=True)
    ]


def assert_exact(solution, options, case):
    (ours, theirs), discount = senses(solution.model, case), solution.objective.discount
    values = [extreme_values([[(1, one)] for one in policy], discount, theirs) for policy in product(*options)]
    truth = [ours(column) for column in zip(*values, strict=True)]
    assert_between(solution.lower, truth, solution.upper)
    earned = extreme_values(mixtures_of(options, solution.policy), discount, theirs)
    assert max(abs(a - b) for a, b in zip(truth, earned, strict=True)) <= solution.policy_loss
    q, exact_q = solution.q_values, [theirs(worth(o, truth, discount) for o in one) for own in options for one in own]
    assert_between(q.per_pair - q.error, exact_q, q.per_pair + q.error)


def paying_by_outcome(seed):
    rng = np.random.default_rng(seed)
    rows = Rows.of(np.arange(0, 19, 3), np.tile(range(3), 6), rng.dirichlet(np.ones(3), 6).ravel())
    pays = {"reward": rng.normal(size=18) * 10.0 ** rng.integers(-6, 7) + rng.choice([0, 1e6])}
    pairs = {"pair_state": np.repeat(range(3), 2), "pair_action": np.tile(range(2), 3)}
    costs = ["reward"] * (seed % 2)
    return assemble(
        Draft(states=Labels(3), actions=Labels(2, "action"), rows=rows, entry_rewards=pays, costs=costs, **pairs)
    )


def some_model(seed):
    return paying_by_outcome(seed) if seed % 3 == 0 else random_model(seed, 4, 2)


@pytest.mark.parametrize("case", [worst_case, best_case])
@pytest.mark.parametrize("seed", range(30))
def test_bounds_hold_the_exact_value_over_all_corners(case, seed):
    model, radius = some_model(seed), [0, 1e-9, 0.005, 0.2, 1][seed % 5]
    objective, options = bw.Discounted(DISCOUNTS[seed // 5 % 6]), options_of(model, radius)
    assert_exact(case(model, objective, radius=radius), options, case)
    assert_exact(however_far(case, model, objective, radius=radius, max_rounds=1), options, case)


@pytest.mark.parametrize("case", [worst_case, best_case])
def test_agrees_with_enumerating_every_corner_of_every_row(case):
    model = paying_by_outcome(2)
    options, (ours, theirs) = options_of(model, 0.1), senses(model, case)
    by_policy = [
        [theirs(column) for column in zip(*(chain_values(chain, 0.5) for chain in product(*policy)), strict=True)]
        for policy in product(*options)
    ]
    solution = case(model, bw.Discounted(0.5), radius=0.1)
    assert_between(solution.lower, [ours(column) for column in zip(*by_policy, strict=True)], solution.upper)


@pytest.mark.parametrize("case", [worst_case, best_case])
@pytest.mark.parametrize("seed", range(8))
def test_intervals_may_miss_the_model_and_open_new_transitions(case, seed):
    model, rng = some_model(seed), np.random.default_rng(seed)
    n, pairs = model.n_states, np.repeat(range(model.n_pairs), model.n_states)
    inside = rng.dirichlet(np.ones(n), model.n_pairs).ravel()
    table = pd.DataFrame({"state": model.dynamics.pair_state[pairs], "action": model.pair_action[pairs]})
    table["next_state"] = np.tile(range(n), model.n_pairs)
    table["lower"], table["upper"] = (
        inside * rng.random(len(inside)),
        np.minimum(inside + 0.3 * rng.random(len(inside)), 1),
    )
    assert_exact(case(model, bw.Discounted(0.99), intervals=table), options_of(model, table=table), case)


@pytest.mark.parametrize("seed", range(10))
def test_bounds_hold_for_a_given_random_policy(seed):
    model = some_model(seed)
    policy, (_, theirs) = bw.Policy.uniform(model), senses(model, worst_case)
    solution, best = (worst_case(model, bw.Discounted(0.99), one, radius=0.05) for one in (policy, None))
    truth = extreme_values(mixtures_of(options_of(model, 0.05), policy), 0.99, theirs)
    assert_between(solution.lower, truth, solution.upper)
    assert solution.policy_loss >= np.abs(best.values - solution.values).max()


@pytest.mark.parametrize("case", [worst_case, best_case])
@pytest.mark.parametrize("seed", range(12))
def test_bounds_hold_over_a_horizon(case, seed):
    model, discount = some_model(seed), [1, 0.9, 2][seed // 4]
    last = np.random.default_rng(seed).normal(size=model.n_states) * (seed % 4 == 0)
    objective, options, (ours, theirs) = bw.Horizon(6, discount, last), options_of(model, 0.1), senses(model, case)
    for policy in (None, bw.solve(model, objective).policy, bw.Policy.uniform(model)):
        values = list(map(Fraction, last))
        for step in reversed(range(6)):
            q = [[theirs(worth(o, values, discount) for o in one) for one in own] for own in options]
            now = policy.at(step) if isinstance(policy, bw.Schedule) else policy
            values = list(map(ours, q)) if now is None else [sum(w * one for w, one in m) for m in mixtures_of(q, now)]
        solution = case(model, objective, policy, radius=0.1)
        assert_between(solution.lower, values, solution.upper)
        if policy is None:
            found, exact = solution.q_values, [one for own in q for one in own]
            assert_between(found.per_pair - found.error, exact, found.per_pair + found.error)


@pytest.mark.parametrize("case", [worst_case, best_case])
@pytest.mark.parametrize("example", ["inventory", "tandem_queues", "garnet"])
def test_larger_models_satisfy_the_equation_worked_out_by_sorting(case, example):
    model = getattr(bw.examples, example)()
    solution = case(model, bw.Discounted(0.99), radius=0.02)
    (ours, theirs), values, rows = senses(model, case), solution.values, model.dynamics.pair_rows()
    pays = model.reward().per_entry
    pays = np.repeat(model.reward().per_pair, np.diff(rows.offsets)) if pays is None else pays
    for state in np.random.default_rng(0).integers(model.n_states, size=20):
        q = []
        for pair in range(model.n_pairs)[model.pairs_of(state)]:
            row = slice(*rows.offsets[pair : pair + 2])
            worths, p = pays[row] + 0.99 * values[rows.successors[row]], rows.probabilities[row]
            order, lower = np.argsort(worths if theirs is min else -worths), np.maximum(p - 0.02, 0)
            added = np.diff(np.minimum(np.cumsum((p + 0.02 - lower)[order]), 1 - lower.sum()), prepend=0)
            q.append(lower @ worths + added @ worths[order])
        assert ours(q) == pytest.approx(values[state], abs=2 * solution.gap)
    assert solution.gap <= 1e-6 * np.ptp(values)


@pytest.mark.parametrize("case", [worst_case, best_case])
def test_the_rounding_of_the_maintenance_table_matters_far_more_than_the_solvers(cases, case):
    model = bw.read(cases / "maintenance.csv")
    solution = case(model, bw.Discounted(0.99), radius=0.005)
    assert_exact(solution, options_of(model, 0.005), case)
    assert abs(solution.value("new") / 15662.70964 - 1) > 0.04


@pytest.mark.parametrize("case", [worst_case, best_case])
def test_a_huge_penalty_on_one_outcome_of_a_hopeless_action_leaves_the_bounds_close(case):
    rows = [("a", "safe", "a", 0.5, 1), ("a", "safe", "b", 0.5, 3), ("a", "rash", "a", 0.9, 9)]
    rows += [("a", "rash", "b", 0.1, -1e12), ("b", "safe", "a", 1, 0)]
    model = bw.from_table(pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"]))
    assert_exact(case(model, bw.Discounted(0.99), radius=0.01), options_of(model, 0.01), case)
    for objective, policy in product([bw.Discounted(0.99), bw.Horizon(50)], [None, {"a": "safe"}]):
        assert case(model, objective, policy, radius=0.01).gap < 1e-6


def test_a_fit_allows_for_transitions_that_were_never_seen():
    fit = bw.fit(np.array([[3, 0], [0, 0]]), terminal=[1])
    solution = worst_case(fit.model, bw.Discounted(0.9, reward=1), intervals=fit)
    assert solution.value(0) == pytest.approx(1 / (1 - 0.9 * 0.025 ** (1 / 3)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("worn,repair,new,0.85,0.9", "state 'worn', action 'repair': their lower limits sum to 1.05"),
        ("worn,repair,new,0.1,0.2", "upper limits sum to 0.4"),
        ("worn,repair,new,0.9,0.7", "line 2: the interval from 0.9 to 0.7"),
        ("worn,run,failed,0.05,0.15", "action 'run' has an interval for only one outcome"),
        ("worn,repair,knew,0.7,0.9", "line 2: the model has no state 'knew'. Did you mean 'new'"),
        ("new,repair,new,0.7,0.9", "line 2: state 'new' does not offer 'repair'"),
        ("worn,repair,new,0.7,0.9\nworn,repair,new,0.7,0.8", "line 3: .* a second interval for 'new'"),
    ],
)
def test_a_bad_interval_is_named(cases, tmp_path, row, message):
    (path := tmp_path / "limits.csv").write_text(f"state,action,next_state,lower,upper\n{row}\n")
    with pytest.raises(bw.ModelError, match=message):
        worst_case(bw.read(cases / "maintenance.csv"), bw.Discounted(0.9), intervals=path)


@pytest.mark.parametrize(
    ("objective", "arguments", "message"),
    [
        (bw.Discounted(0.9), {}, "either radius"),
        (bw.Discounted(0.9), {"radius": -1}, "from 0 to 1"),
        (bw.Discounted(0.9), {"radius": 0.1, "method": "linear_program"}, "one method"),
        (bw.Average(), {"radius": 0.1}, "a discount below 1"),
    ],
)
def test_refuses_what_it_cannot_do(cases, objective, arguments, message):
    with pytest.raises(bw.ModelError, match=message):
        worst_case(bw.read(cases / "maintenance.csv"), objective, **arguments)


def model_of(*rows):
    return bw.from_table(pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"]))


def limits_of(*rows):
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "lower", "upper"])


def test_a_huge_penalty_that_the_intervals_rule_out_leaves_no_trace():
    model = model_of(("a", "go", "a", 0.7, 0.1), ("a", "go", "b", 0.3, -1e12), ("b", "go", "b", 1, 0))
    limits = limits_of(("a", "go", "a", 0, 1), ("a", "go", "b", 0, 0))
    solution = worst_case(model, bw.Discounted(0.5), intervals=limits)
    assert_between(solution.lower, [2 * Fraction(0.1), 0], solution.upper)


def test_a_gain_and_a_loss_with_one_next_state_may_cancel():
    model = model_of(("a", "go", "a", 0.25, 3e12 + 0.5), ("a", "go", "a", 0.5, -1.5e12), ("a", "go", "a", 0.25, 0.1))
    solution = worst_case(model, bw.Discounted(0.5), intervals=limits_of(("a", "go", "a", 0, 1)))
    assert_between(solution.lower, [(Fraction(0.5) + Fraction(0.1)) / 2], solution.upper)


def test_a_huge_penalty_elsewhere_makes_no_ties():
    rows = [("a", "good", "a", 1, 1.001), ("a", "fair", "a", 1, 1), ("a", "rash", "a", 0.9, 9)]
    model = model_of(*rows, ("a", "rash", "b", 0.1, -1e12), ("b", "good", "a", 1, 0))
    assert worst_case(model, bw.Discounted(0.9), radius=0.01).tied_actions("a") == ["good"]


def test_a_model_given_in_place_of_its_intervals_is_told_the_columns(cases):
    path = cases / "maintenance.csv"
    with pytest.raises(bw.ModelError, match=r"no column 'lower' .* They need state, action"):
        worst_case(bw.read(path), bw.Discounted(0.9), intervals=path)


def test_bounds_hold_over_a_horizon_where_a_huge_prize_is_all_but_ruled_out():
    model, last = bw.from_arrays([[0.6, 0.3, 0.1], [0, 1, 0], [0, 0, 1]], [0, 0, 0]), [1, 2, 10**15]
    for radius in 0.1 - np.logspace(-16, -6, 6):
        truth = min(worth(corner, last, 1) for corner in options_of(model, radius)[0][0])
        solution = worst_case(model, bw.Horizon(1, 1, last), radius=radius)
        assert_between(solution.lower[:1], [truth], solution.upper[:1])


def slow_walk(n, seed=0):
    state, up = np.repeat(np.arange(n), 2), np.tile([0.44, 0.45], n)
    successors = np.c_[np.minimum(state + 1, n - 1), np.maximum(state - 1, 0)].ravel()
    rows = sparse.csr_array((np.c_[up, 1 - up].ravel(), successors, np.arange(0, 4 * n + 1, 2)), (2 * n, n))
    costs = np.random.default_rng(seed).integers(0, 2, 2 * n) * 1.0
    return bw.from_pairs(rows, None, state, np.tile([0, 1], n), costs=costs)


@pytest.mark.parametrize(("case", "pick"), [(worst_case, np.maximum), (best_case, np.minimum)])
def test_a_walk_that_mixes_slowly_converges_promptly(case, pick):
    model, states = slow_walk(1000), np.arange(1000)
    solution = case(model, bw.Discounted(0.99999), radius=0.1, max_rounds=2000)
    values = solution.values
    above, below = values[np.minimum(states + 1, 999), None], values[np.maximum(states - 1, 0), None]
    ahead = pick(*(up * above + (1 - up) * below for up in np.array([[0.34, 0.35], [0.54, 0.55]])))
    q = model.reward().per_pair.reshape(-1, 2) + 0.99999 * ahead
    assert q.min(axis=1) == pytest.approx(values, abs=1e-7)
    assert solution.gap <= 1e-6 * np.ptp(values)


@pytest.mark.parametrize("case", [worst_case, best_case])
@pytest.mark.parametrize("seed", range(9))
def test_refined_bounds_hold_close_to_discount_1(case, seed):
    model, discount = some_model(seed), 1 - 1e-10
    options, policy = options_of(model, 0.05), bw.Policy.uniform(model)
    assert_exact(however_far(case, model, bw.Discounted(discount), radius=0.05, tol=1e-30), options, case)
    mixed = however_far(case, model, bw.Discounted(discount), policy, radius=0.05, tol=1e-30)
    truth = extreme_values(mixtures_of(options, policy), discount, senses(model, case)[1])
    assert_between(mixed.lower, truth, mixed.upper)


def test_refinement_tells_states_apart_close_to_discount_1():
    solution = worst_case(slow_walk(1000), bw.Discounted(1 - 1e-9), radius=0.1)
    assert "refinement" in solution.method
    assert solution.gap <= 1e-6 * np.ptp(solution.values)


@pytest.mark.parametrize(("case", "word"), [(worst_case, "worst"), (best_case, "best")])
def test_it_says_which_case_it_is_wherever_it_is_shown(case, word, tmp_path):
    solution = case(bw.examples.maintenance().starting_at("new"), bw.Discounted(0.9), radius=0.01, trace=True)
    assert f"{word}-case expected cost" in repr(solution)
    assert f"{word}-case cost" in solution._repr_html_()
    bw.write_solution(solution, tmp_path / "values.csv")
    for table in (solution.table(), solution.q_values.table(), pd.read_csv(tmp_path / "values.csv")):
        assert set(table["case"]) == {word}
    assert dict(bw.read_policy(tmp_path / "values.csv", solution.model)) == dict(solution.policy)
    plot = bw.plot
    for draw in (plot.line, plot.bounds, plot.gap, plot.rounds, plot.diagram, partial(plot.cohort, steps=3)):
        ax = draw(solution, ax=pytest.importorskip("matplotlib.figure").Figure().add_subplot())
        assert f"{word}-case" in " ".join([ax.get_title("left"), ax.get_title(), ax.get_ylabel()]).lower()


def test_changing_the_inputs_afterwards_changes_nothing():
    model = bw.examples.maintenance()
    limits = limits_of(("worn", "repair", "new", 0.6, 0.9), ("worn", "repair", "worn", 0.1, 0.4))
    weights = bw.Policy.uniform(model).weights.copy()
    first, second = (
        worst_case(model, bw.Discounted(0.9), bw.Policy.from_weights(model, weights), intervals=limits) for _ in "12"
    )
    expected = first.policy_loss, first.table()
    limits[["lower", "upper"]], weights[:] = [0.0, 1.0], 0
    assert second.policy_loss == expected[0]
    assert second.table().equals(expected[1])


def test_what_changes_with_the_step_is_refused():
    model = bw.examples.maintenance()
    with pytest.raises(bw.ModelError, match="changes with the step"):
        worst_case(bw.by_step([model] * 2), bw.Horizon(2), radius=0.1)
    with pytest.raises(bw.ModelError, match="counting"):
        worst_case(model, bw.Horizon(2, counting="trapezoid"), radius=0.1)
