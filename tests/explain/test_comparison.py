import time

import numpy as np
import pytest

import bellwright as bw
from bellwright.explain import compare
from bellwright.explain.comparison import attribution, stepwise

RUN_TO_FAILURE = {"worn": "run", "poor": "run"}


@pytest.fixture
def plant(plant):
    return plant.starting_at("new")


def leaky_model(seed):
    """Five states with three actions each, and two terminal ones."""
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.full(7, 0.5), 15)
    return bw.from_pairs(rows, rng.normal(size=15), np.repeat(range(5), 3), np.tile(range(3), 5), terminal=[5, 6])


def test_sets_run_to_failure_beside_the_best(plant):
    comparison = compare(plant, bw.Discounted(0.99), {"run to failure": RUN_TO_FAILURE})
    assert comparison.summary()["value"].tolist() == pytest.approx([15662.70964, 40634.19861])
    differences = comparison.differences()
    assert set(differences["state"]) == {"worn", "poor"}
    assert set(differences["best_action"]) == {"repair"}
    assert differences["contribution"].sum() == pytest.approx(40634.19861 - 15662.70964)
    assert "40634.19" in repr(comparison)


def test_a_state_accounts_for_its_visits_times_its_regret():
    rows = [[0, 1, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    model = bw.from_pairs(rows, [0, 3, 0, 1], [0, 0, 1, 1], ["skip", "take"] * 2, terminal=[2], start=0)
    (idle,) = compare(model, bw.Discounted(0.5), {0: "skip", 1: "skip"}).alternatives.values()
    assert idle.contributions == pytest.approx([3, 0.5 / (1 - 0.25), 0])


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "objective",
    [
        lambda **sense: bw.Discounted(0.95, **sense),
        lambda **sense: bw.Horizon(7, 0.9, {0: 5}, **sense),
        lambda **sense: bw.Horizon(30, 1.5, {0: 5}, **sense),
        bw.Total,
        lambda **sense: bw.Reach(5, avoid=[4], **sense),
        lambda **sense: bw.Reach([3], avoid=[4], within=4, **sense),
        lambda **sense: bw.Until([4, 5, 6], reward=1, **sense),
    ],
)
def test_contributions_add_up_to_the_gap_under_any_objective(objective, minimize):
    model = leaky_model(1)
    policies = {"first": dict.fromkeys(range(5), 0), "random": bw.Policy.uniform(model)}
    for one in compare(model, objective(minimize=minimize), policies).alternatives.values():
        assert one.gap > 0.01
        assert one.contributions.sum() == pytest.approx(one.gap, rel=1e-4)
        assert not one.contributions[~one.differs].any()


def test_the_gap_in_average_cost_is_the_time_in_each_state_times_its_regret(plant):
    comparison = compare(plant, bw.Average(), RUN_TO_FAILURE)
    q, shares = comparison.best.q_values, np.asarray(bw.long_run(plant.under(RUN_TO_FAILURE)))
    regrets = [q[state].get("run", min(q[state].values())) - min(q[state].values()) for state in plant.states]
    assert comparison.alternatives["current"].contributions == pytest.approx(shares * regrets, rel=1e-5)


@pytest.mark.parametrize(
    ("objective", "gap"), [(bw.Reach([2]), 1), (bw.Total(), 4), (bw.Until([2], reward=1, minimize=True), np.inf)]
)
def test_the_state_where_a_policy_idles_for_ever_gets_the_blame(objective, gap):
    rows = [[0, 1, 0], [0, 1, 0], [0, 0, 1]]
    model = bw.from_pairs(rows, [0, 0, 4], [0, 1, 1], ["go", "idle", "go"], terminal=[2], start=0)
    one = compare(model, objective, {1: "idle"}).alternatives["current"]
    assert [one.gap, *one.contributions] == pytest.approx([gap, 0, gap, 0])


def test_a_long_horizon_gives_the_same_shares_with_few_values_kept(plant, monkeypatch):
    stored = compare(plant, bw.Horizon(37), RUN_TO_FAILURE).differences()
    monkeypatch.setattr("bellwright.runtime.trail.KEPT_NUMBERS", 10)
    assert compare(plant, bw.Horizon(37), RUN_TO_FAILURE).differences().equals(stored)


def test_names_the_step_at_which_a_fixed_policy_first_loses(plant):
    differences = compare(plant, bw.Horizon(12), bw.solve(plant, bw.Discounted(0.99))).differences()
    assert differences[["state", "step", "best_action"]].values.tolist() == [["worn", 10, "run"], ["poor", 11, "run"]]


def test_the_best_policy_has_no_gap(plant):
    comparison = compare(plant, bw.Discounted(0.99), {"same": bw.solve(plant, bw.Discounted(0.99))})
    assert comparison.alternatives["same"].gap == 0
    assert comparison.differences().empty


def test_a_policy_may_be_named_like_a_state(plant):
    assert list(compare(plant, bw.Discounted(0.99), {"new": RUN_TO_FAILURE}).alternatives) == ["new"]


def test_an_error_names_the_policy(plant):
    with pytest.raises(bw.ModelError, match=r"policy 'old': .*no action for state 'poor'"):
        compare(plant, bw.Discounted(0.99), {"old": {"worn": "run"}})


def test_stopping_where_the_best_policy_earns_for_ever_loses_it_all():
    model = bw.from_pairs([[1, 0], [0.5, 0.5]], [1, 1], [0, 0], ["stay", "leave"], terminal=[1])
    leaving = bw.compare(model, bw.Total(), {0: "leave"}).alternatives["current"]
    assert (leaving.gap, leaving.contributions.tolist()) == (np.inf, [np.inf, 0])


def test_nothing_is_lost_from_a_start_that_is_worth_infinity_either_way():
    rows, actions = [[0, 0.5, 0.5, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], ["on", "on", "stay", "leave"]
    model = bw.from_pairs(rows, [0, 1, 1, 0], [0, 1, 2, 2], actions, terminal=[3], start=0)
    leaving = bw.compare(model, bw.Total(), {2: "leave"}).alternatives["current"]
    assert (leaving.gap, leaving.contributions.sum()) == (0, 0)


def test_one_faulty_policy_among_named_ones_is_the_one_blamed():
    policies = {"now": {"worn": "run", "poor": "run"}, "other": "uniform"}
    with pytest.raises(bw.ModelError, match="policy 'other'"):
        bw.compare(bw.examples.maintenance(), bw.Discounted(0.9), policies)


def test_a_random_policy_has_its_likeliest_action_in_frames_and_its_mixture_in_print(plant):
    comparison = compare(plant, bw.Discounted(0.99), {"worn": {"run": 0.75, "repair": 0.25}, "poor": "repair"})
    assert comparison.differences()[["state", "action", "probability"]].values.tolist() == [["worn", "run", 0.75]]
    assert comparison.table()["current_probability"].tolist() == [1, 0.75, 1, 1]
    assert "run 75%, repair 25%" in repr(comparison)


def test_the_table_gives_what_the_best_policy_saves_in_each_state(plant):
    table = bw.compare(plant, bw.Discounted(0.99), {"worn": "run", "poor": "run"}).table()
    assert table["current_gap"].tolist() == pytest.approx((table["current_value"] - table["best_value"]).tolist())
    assert (table["current_gap"] > 0).all()


def test_policies_may_be_functions(plant):
    comparison = compare(plant, bw.Discounted(0.99), {"idle": lambda state: "run"})
    assert comparison.alternatives["idle"].value == pytest.approx(40634.19861)


@pytest.mark.parametrize("discount", [1, 0.9999, 0.5])
def test_steps_at_which_nothing_changes_any_more_are_leapt_over(plant, monkeypatch, discount):
    monkeypatch.setattr(stepwise, "BATCHED_PAIRS", 700)
    monkeypatch.setattr(attribution, "MOST_WORK", 0)
    one = compare(plant, bw.Horizon(9000, discount), RUN_TO_FAILURE).alternatives["current"]
    assert one.contributions.sum() == pytest.approx(one.gap, rel=1e-6)
    monkeypatch.setattr(attribution, "MOST_WORK", 10**9)
    walked = compare(plant, bw.Horizon(900, discount), RUN_TO_FAILURE).differences()
    monkeypatch.setattr("bellwright.certify.horizon.SETTLED_AFTER", 1)
    monkeypatch.setattr("bellwright.solvers.horizon.SETTLED_AFTER", 1)
    leapt = compare(plant, bw.Horizon(900, discount), RUN_TO_FAILURE).differences()
    assert leapt["contribution"].tolist() == pytest.approx(walked["contribution"].tolist(), rel=1e-6)


@pytest.mark.parametrize("steps", [0, 5, 2000])
def test_a_schedule_for_another_discount_is_followed_run_by_run(plant, steps):
    one = compare(plant, bw.Horizon(steps), bw.solve(plant, bw.Horizon(steps, 0.7))).alternatives["current"]
    assert (one.gap > 0) == (steps > 0)
    assert one.differences()["contribution"].sum() == pytest.approx(one.gap, rel=1e-6)


def test_a_long_horizon_with_growth_is_accounted_for(plant):
    one = compare(plant, bw.Horizon(3000, 1.01), RUN_TO_FAILURE).alternatives["current"]
    assert one.contributions.sum() == pytest.approx(one.gap, rel=1e-6)


def test_the_time_limit_covers_the_contributions_too(plant, monkeypatch):
    now, advance = [time.monotonic()], stepwise.Walk._advance

    def slowly(*arguments):
        now[0] += 1
        return advance(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(stepwise, "BATCHED_PAIRS", 1)
    monkeypatch.setattr(stepwise.Walk, "_advance", slowly)
    shown = []
    with pytest.raises(bw.ConvergenceError, match="time_limit=5 s, before the comparison was done"):
        compare(plant, bw.Horizon(100), RUN_TO_FAILURE, time_limit=5, progress=shown.append)
    assert 4 <= shown[-1].seconds <= 7


def test_changing_a_schedule_afterwards_changes_nothing(plant):
    idle, best = bw.Policy.of(plant, RUN_TO_FAILURE), bw.solve(plant, bw.Discounted(0.99)).policy
    steps = [idle] * 9
    comparison = compare(plant, bw.Horizon(9), bw.Schedule(plant, idle.choice, None, steps))
    steps[:] = [best] * 9
    assert comparison.differences().equals(compare(plant, bw.Horizon(9), RUN_TO_FAILURE).differences())


def test_monte_carlo_agrees_where_the_discount_is_above_1(plant):
    objective = bw.Horizon(12, 1.3)
    estimate = bw.monte_carlo(plant, objective, RUN_TO_FAILURE, episodes=20_000, seed=0)
    assert estimate.values == pytest.approx(bw.evaluate(plant, objective, RUN_TO_FAILURE).values, rel=0.03)


@pytest.mark.parametrize(
    "objective",
    [
        bw.Horizon(4, 0.9, {0: 5}),
        bw.Horizon(4, [0.5, 1, 1.5, 0.9], minimize=True),
        bw.Horizon(4, dict(enumerate(np.linspace(0.5, 1, 7)))),
        bw.Horizon(4, 0.9, counting="trapezoid"),
        bw.Horizon(4, counting="end"),
        bw.Reach([3], avoid=[4], within=4),
    ],
)
@pytest.mark.parametrize("changes", [False, True])
def test_contributions_add_up_where_the_steps_differ(objective, changes):
    model = bw.by_step([leaky_model(seed) for seed in range(4)]) if changes else leaky_model(1)
    policies = {"first": dict.fromkeys(range(5), 0), "random": {s: {0: 0.5, 2: 0.5} for s in range(5)}}
    comparison = compare(model, objective, policies)
    for one in comparison.alternatives.values():
        assert one.gap > 0.01
        assert one.differences()["contribution"].sum() == pytest.approx(one.gap, rel=1e-9)
    assert "Where random differs" in repr(comparison)
    assert len(comparison.table()) == 7


def test_an_action_that_only_a_later_step_offers_is_named():
    usual = bw.from_pairs([[1], [1]], [0, 1], [0, 0], ["wait", "drive"])
    rush = bw.from_pairs([[1], [1], [1]], [5, 1, 0], [0, 0, 0], ["sprint", "drive", "wait"])
    differences = compare(bw.by_step([usual, rush]), bw.Horizon(2), {0: "drive"}).differences()
    assert differences.values.tolist() == [[0, 1, "drive", "sprint", 4, 1]]
