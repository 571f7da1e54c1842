from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from stepwise import COUNTINGS, exact_values, exactly, model_of, random_step, sick_sicker

import bellwright as bw
from bellwright.model import by_step


def assert_within(lower, exact, upper, scale):
    assert Fraction(lower) <= exact <= Fraction(upper)
    assert upper - lower <= 1e-11 * scale + 1e-290


@pytest.mark.parametrize("seed", range(48))
def test_bounds_hold_the_exact_shares_rewards_and_totals(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 3:  # each step by itself, as in a large model, or else two in a call
        monkeypatch.setattr(by_step, *[("SMALL_STEP", 0), ("UNROLLED_STEPS", 2)][seed % 3 - 1])
    steps, n_states, counting = int(rng.integers(1, 7)), int(rng.integers(1, 5)), COUNTINGS[seed % 4]
    distinct = [model_of(random_step(rng, n_states, ["a", "b", "c"][: 1 + seed % 5 // 2])) for _ in range(3)]
    models = [distinct[which] for which in np.sort(rng.integers(1 + 2 * (seed % 7 > 0), size=steps))]
    model = bw.by_step(models) if seed % 7 else models[0]
    is_random = seed // 4 % 2
    make = bw.Policy.uniform if is_random else lambda now: bw.solve(now, bw.Horizon(1)).policy.at(0)
    rules = [make(model.at(time)) for time in range(steps + 1)]
    policy = bw.Policy.uniform(model) if is_random else bw.Schedule.from_steps(model, rules)
    discounts, heads = 1.1 * rng.random(steps), rng.integers(2, 9, n_states).tolist()
    found = bw.cohort(model, steps, policy, start=dict(enumerate(heads)), discount=discounts, counting=counting)

    counts, size = [*map(Fraction, heads)], sum(heads)
    scale = size * max(np.abs(one.reward().per_pair).max() for one in models)
    for time, rule in enumerate(rules):
        earned, following = 0, [0] * n_states
        for state, offers in exactly(model.at(time)).items():
            assert_within(found.lower[time, state], counts[state] / size, found.upper[time, state], counts[state])
            for action in (taken := rule.probabilities(state)):
                (reward, row), mass = offers[action], counts[state] / len(taken)
                earned, following = (
                    earned + mass * reward,
                    [one + mass * p for one, p in zip(following, row, strict=True)],
                )
        lower, upper = found.reward_bounds["reward"]
        assert_within(lower[time], earned, upper[time], scale)
        counts = following
    table = np.repeat(discounts[:, None], n_states, axis=1)
    values = exact_values(models, steps, table, counting, [0] * n_states, lambda t, s: rules[t].probabilities(s))
    lower, upper = found.total_bounds["reward"]
    assert_within(lower[-1], sum(head * value for head, value in zip(heads, values, strict=True)), upper[-1], scale)


def test_hiv_therapies_cost_what_briggs_found(corpus):
    alone = bw.read(corpus / "logs/hiv_mono_counts.csv", terminal="D").to_arrays().P.toarray()
    together = 0.509 * np.triu(alone, 1)
    together += np.diag(1 - together.sum(axis=1))

    def year(matrix, drugs):
        care = np.array([2756 + drugs, 3052 + drugs, 9007 + drugs, 0])
        return bw.from_arrays(matrix, {"life": [1, 1, 1, 0]}, costs={"cost": care}, start=0)

    mono, totals = year(alone, 2278), []
    for model in mono, bw.by_step([year(together, 2278 + 2086.5)] * 2 + [mono] * 18):
        found = bw.cohort(model, 20, discount={"cost": 1 / 1.06, "life": 1}, counting="end")
        totals.append([found.totals["cost"][-1], found.totals["life"][-1]])
        assert bw.evaluate(model, bw.Horizon(20, 1 / 1.06, reward="cost", counting="end")).start_value == pytest.approx(
            totals[-1][0], rel=1e-12
        )
    assert np.ravel(totals) == pytest.approx([44_663.45, 7.991207, 50_601.65, 8.937389], rel=1e-7)
    assert np.divide(*np.diff(totals, axis=0)[0]) == pytest.approx(6275.956, rel=1e-7)


def darth_study(corpus, year):
    """The first strategy's cost and QALYs, and the two ICERs, of a model with mortality by age."""
    rates, totals = pd.read_csv(corpus / "logs/us_mortality_2015.csv").rate, []
    for strategy in "SoC", "B", "AB":
        model = bw.by_step([year(strategy, rate) for rate in rates])
        found = bw.cohort(model, 75, discount=1 / 1.03, counting="simpson")
        totals.append([found.totals["cost"][-1], found.totals["qaly"][-1]])
    return [*totals[0], *np.divide(*np.diff(totals, axis=0).T)]


def with_tunnel(strategy, mortality, worsening):
    """Healthy, a state for each year sick (the last for all later ones), sicker, just dead and dead.

    What is paid for falling sick or dying is paid in the state that the cohort passes through just after it.
    """
    sick, n = np.arange(1, len(worsening) + 1), len(worsening) + 4
    place, matrix = np.array([0, 1, n - 3, n - 2]), block_diag(np.zeros((n - 2, n - 2)), [[0, 1], [0, 1]])
    own, costs, utilities = sick_sicker(strategy, mortality)
    matrix[np.ix_(place[[0, 2]], place)] = own[[0, 2]]
    for year, rate in zip(sick, worsening, strict=True):
        matrix[year, [0, min(year + 1, sick[-1]), n - 3, n - 2]] = sick_sicker(strategy, mortality, rate)[0][1]
    kind, is_just = [0, *[1] * len(sick), 2, 3, 3], np.eye(n)
    cost, qaly = costs[kind] + 1000 * is_just[1] + 2000 * is_just[n - 2], utilities[kind] - 0.01 * is_just[1]
    return bw.from_arrays(matrix, {"qaly": qaly}, costs={"cost": cost}, start=0)


def test_mortality_by_age_gives_the_published_ratios(corpus):
    found = darth_study(corpus, lambda strategy, rate: with_tunnel(strategy, rate, [0.105] * 2))
    assert found == pytest.approx([117126.245546, 19.1992859658, 65611.2479688, 104124.8405021], rel=1e-9)


def test_tunnel_states_give_the_published_ratios(corpus):
    worsening = np.diff((0.08 * np.arange(76)) ** 1.1)
    found = darth_study(corpus, lambda strategy, rate: with_tunnel(strategy, rate, worsening))
    assert found == pytest.approx([103871.786480, 20.3247916838, 76060.3043256, 88476.5812566], rel=1e-9)


@pytest.fixture
def patients():
    matrix = [[0.5, 0.25, 0.25], [0, 0.5, 0.5], [0, 0, 1]]
    sets = {"alive": ["well", "ill"], "unwell": ["ill", "dead"]}
    return bw.from_arrays(matrix, costs={"care": [1, 10, 0]}, states=["well", "ill", "dead"], sets=sets, start="well")


def test_the_table_has_head_counts_rewards_and_running_totals(patients):
    for options in {"size": 80}, {"start": {"well": 80}}:
        found = bw.cohort(patients, 2, discount=0.5, **options)
        assert found.table().to_dict("list") == {
            "step": [0, 1, 2],
            "well": [80, 40, 20],
            "ill": [0, 20, 20],
            "dead": [0, 20, 40],
            "care": [80, 240, 220],
            "total care": [0, 80, 200],
        }
        assert found.shares[1].tolist() == [0.5, 0.25, 0.25]
    assert [*map(float, repr(found).split("\n")[1].split())] == [0, 80, 0, 0, 80, 0]
    assert bw.cohort(patients, 0, counting="simpson").table().values.tolist() == [[0, 1, 0, 0, 1, 0]]


def test_states_are_grouped_by_sets_by_a_dict_and_by_a_function(patients):
    found = bw.cohort(patients, 2, size=4)
    assert found.grouped().table()[["alive", "unwell"]].values.tolist() == [[4, 0], [3, 2], [2, 3]]
    assert found.grouped({"gone": "dead", "left": "alive"}).counts[-1].tolist() == [2, 2]
    by_length = found.grouped(len)
    assert (list(by_length.states), by_length.shares[1].tolist()) == ([4, 3], [0.75, 0.25])
    assert (by_length.lower < by_length.shares)[1].all()
    for by in 0, "age":
        with pytest.raises(bw.ModelError, match=f"'well' has no part {by!r}"):
            found.grouped(by)


def test_states_are_grouped_by_a_part():
    def step(state, action):
        yield 0.5, (min(state[0] + 1, 2), 0), 0
        yield 0.5, (state[0], 1), 0

    found = bw.cohort(bw.from_function(bw.Grid(stage=3, stayed=2), lambda state: [0], step), 2, start=(0, 0))
    assert found.grouped("stage").shares[2].tolist() == [0.25, 0.5, 0.25]
    assert found.grouped(1).shares.tolist() == [[1, 0], [0.5, 0.5], [0.5, 0.5]]


def test_a_share_that_underflows_is_not_proven_to_be_zero():
    found = bw.cohort(bw.from_arrays([[1e-200, 1], [0, 1]], [1e250, 0]), 3, start=0)
    assert found.upper[2, 0] > 0
    assert found.reward_bounds["reward"][1][2] >= 1e-150


def test_a_large_model_with_shared_rows_follows_its_matrix():
    own = bw.examples.garnet(3000, 1, 5).to_arrays().P
    for matrix in own, own[np.arange(3000) % 7]:
        found, shares = bw.cohort(bw.from_arrays(matrix, np.arange(3000)), 3, start=0), np.eye(1, 3000)[0]
        shares = shares @ matrix @ matrix @ matrix
        assert found.shares[3] == pytest.approx(shares, rel=1e-12)
        assert found.rewards["reward"][3] == pytest.approx(shares @ np.arange(3000), rel=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 1e9}, "more than 500,000,000 shares"),
        ({"size": -1}, "above 0"),
        ({"discount": {"well": 0.9}}, "one for each reward"),
        ({"discount": np.ones((2, 3))}, "use evaluate"),
        ({"counting": "middle"}, "one of 'start'"),
    ],
)
def test_faulty_options_are_refused(patients, options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.cohort(patients, **{"steps": 2} | options)


def test_a_cohort_needs_its_policy_and_its_steps(plant):
    with pytest.raises(bw.ModelError, match="needs a policy"):
        bw.cohort(plant, 2, start="new")
    with pytest.raises(bw.ModelError, match="rule for 2 steps, not for 3"):
        bw.cohort(plant, 3, bw.solve(plant, bw.Horizon(2)).policy, start="new")
    with pytest.raises(bw.ModelError, match="has 2 steps, and 3"):
        bw.cohort(bw.by_step([plant] * 2), 3, bw.Policy.uniform(plant), start="new")


def test_a_cohort_is_drawn_by_its_groups(patients):
    pytest.importorskip("matplotlib")
    found = bw.cohort(bw.by_step([patients] * 3), 3)
    legend = bw.plot.cohort(found.grouped({"alive": "alive", "dead": "dead"})).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["dead", "alive"]
    assert bw.plot.cohort(found.grouped()).get_legend() is None  # sets that overlap cannot be stacked
    assert len(bw.plot.cohort(found.model, 3).collections) == 3


def test_the_reward_of_a_tiny_cohort_is_not_proven_to_be_0():
    trace = bw.cohort(bw.from_arrays([[1]], [1e-30], start=0), 1, size=1e-300)
    assert trace.reward_bounds["reward"][1][0] >= Fraction(1e-30) * Fraction(1e-300)


def test_discounts_that_rise_and_fall_for_long_leave_the_totals_close():
    trace = bw.cohort(bw.from_arrays([[1]], [1], start=0), 2200, discount=[0.5, 2] * 1100)
    lower, upper = trace.total_bounds["reward"]
    assert_within(lower[-1], 1650, upper[-1], 1650)
