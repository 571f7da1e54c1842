import numpy as np
import pandas as pd
import pytest
import sick_sicker
from scipy import stats

import bellwright as bw
from bellwright.explain.probabilistic import calling, own_inputs

ONCE = bw.Horizon(1)


@pytest.fixture(scope="module")
def study():
    return sick_sicker.analysed(1000)


def test_sick_sicker_has_its_published_frontier_and_switches(study):
    assert study.cost_effectiveness.frontier == ["SoC", "B", "AB"]
    assert list(study.base_case.table().icer.dropna()) == pytest.approx([73_279, 125_302], abs=1)
    switches = study.switches()
    assert list(switches.threshold) == pytest.approx([80_000, 120_000], rel=0.07)  # as read off the published curves
    curves = study.acceptability([50_000, 90_000, 200_000])
    assert list(curves.strategy[curves.groupby("threshold").probability.idxmax()]) == ["SoC", "B", "AB"]
    assert study.notes == ()


def test_sick_sicker_agrees_with_a_plain_cohort_trace_in_every_draw(study):
    weights = np.r_[1 / 3, np.tile([4 / 3, 2 / 3], 36)[:-1], 1 / 3 + 3 / 8, 9 / 8, 9 / 8, 3 / 8] / 1.03 ** np.arange(76)
    benefits = []
    for strategy in sick_sicker.STRATEGIES:
        matrix, cost, utility = sick_sicker.arrays(study.parameters(), strategy)
        years = sum(weight * np.linalg.matrix_power(matrix, year)[:, 0] for year, weight in enumerate(weights))
        benefits.append((years * (100_000 * utility - cost)).sum(axis=1))
    benefits = np.array(benefits)
    assert list(study.cost_effectiveness.net_benefit(100_000)) == pytest.approx(list(benefits.mean(1)), rel=1e-12)
    assert list(study.strategies(100_000).probability) == list(np.bincount(benefits.argmax(0), minlength=4) / 1000)
    assert study.evpi(100_000).value == pytest.approx(benefits.max(0).mean() - benefits.mean(1).max())


def test_the_pictures_and_the_report_show_the_strategies(study, tmp_path):
    figure = pytest.importorskip("matplotlib.figure")
    for draw, words in ((bw.plot.plane, "A: dominated"), (bw.plot.acceptability, "AB")):
        assert words in [text.get_text() for text in draw(study, ax=figure.Figure().subplots()).get_legend().texts]
    ax = bw.plot.tornado(study, 100_000, most=3, ax=figure.Figure().subplots())
    assert [text.get_text().split()[0] for text in ax.get_yticklabels()] == list(study.tornado(100_000).parameter[:3])
    study.report(tmp_path / "study.html", units={"cost": "$", "effect": "QALYs"})
    assert "willingness to pay per QALY" in (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "is never best: B gives" in (tmp_path / "study.html").read_text(encoding="utf-8")


def paying(amount):
    """One step earns the amount, or each of an array of them."""
    axes = "draw,state,next" if np.ndim(amount) else None
    return bw.from_arrays([[1.0]], np.reshape(amount, (-1, 1, 1)) if axes else [amount], start=0, axes=axes)


def test_intervals_regret_and_evpi_match_closed_forms():
    result = bw.sensitivity(
        lambda x: {"sure": paying(0.0), "risky": paying(x)}, {"x": stats.norm(1, 2)}, ONCE, draws=1e5
    )
    risky = result.table().iloc[1]
    assert risky.error == pytest.approx(2 / 1e5**0.5, rel=0.02)
    assert [risky.nominal, risky.low, risky.high] == pytest.approx([1, 1 - 3.92, 1 + 3.92], abs=0.07)
    assert risky.gap < 1e-12
    shares = result.strategies().iloc[1]
    assert abs(shares.probability - stats.norm.cdf(0.5)) < 4 * shares.probability_error < 0.01
    assert abs(result.evpi().value - (2 * stats.norm.pdf(0.5) - stats.norm.cdf(-0.5))) < 4 * result.evpi().error < 0.02
    bar = result.tornado().iloc[0]
    assert [bar.at_low, bar.at_high] == pytest.approx(stats.norm(1, 2).interval(0.95))
    assert (bar.best_at_low, bar.best_at_high) == ("sure", "risky")


def test_the_nominal_choice_has_more_regret_than_the_best_on_average():
    draws = pd.DataFrame({"x": [-2.0, 0, 2]})
    result = bw.sensitivity(lambda x: {"sure": paying(1.0), "convex": paying(x * x)}, draws, ONCE)
    assert (result.regret().value, result.evpi().value) == pytest.approx((2, 1 / 3))


def test_a_model_with_choices_is_solved_in_each_draw_beside_its_nominal_policy():
    def build(x):
        return bw.from_arrays({"twin": [[1.0]], "sure": [[1.0]], "risky": [[1.0]]}, costs=[[3, 3, x]], start=0)

    result = bw.sensitivity(build, pd.DataFrame({"x": [1.0, 3, 5, 7]}), bw.Discounted(0.5))
    assert list(result.table()["mean"]) == pytest.approx([6, 5])
    assert result.regret().value == pytest.approx(1) == result.evpi().value
    actions = result.actions().set_index("is_nominal").probability
    assert (actions[True], actions[False]) == (0.75, 0.25)
    assert list(result.strategies().probability) == [0.75, 1]
    assert list(result.tornado().loc[0, ["at_low", "at_high"]]) == pytest.approx([2, 6])
    assert "at most" in repr(result)


def test_every_kind_of_distribution_is_drawn_and_has_its_nominal_value():
    calls = []

    def build(p):
        calls.append(dict(p))
        return paying(float(p.old + p.new + p.shares[0] + p.pair[1] + p["count"] + p.each[1] + p.fixed))

    parameters = {
        "old": stats.gamma(4),
        "new": stats.Normal(mu=1, sigma=1) + 1,
        "shares": stats.dirichlet([6, 3, 1]),
        "pair": stats.multivariate_normal([0, 5]),
        "count": stats.poisson(2.5),
        "each": stats.norm([1, 7], 1),
        "fixed": 10,
    }
    result = bw.sensitivity(build, parameters, ONCE, draws=200)
    row = result.table().iloc[0]
    assert row.nominal == pytest.approx(4 + 2 + 0.6 + 5 + calls[0]["count"] + 7 + 10)
    assert abs(row["mean"] - 31.1) < 4 * row.error
    assert set(result.tornado().query("swing < 1e-9").parameter) == {"pair[0]", "each[0]"}
    single = [call for call in calls if np.ndim(call["old"]) == 0]
    assert all(type(call["count"]) is int and call["shares"].sum() == pytest.approx(1) for call in single)


def test_a_seed_decides_each_parameters_draws_whatever_the_others():
    def drawn(seed, **more):
        return bw.sensitivity(lambda p: paying(p.x), {**more, "x": stats.norm()}, ONCE, draws=20, seed=seed)

    assert drawn(1).draws().equals(drawn(1, y=stats.norm()).draws())
    assert not drawn(1).draws().equals(drawn(2).draws())
    assert (fresh := drawn(None)).draws().equals(drawn(fresh.seed).draws())


@pytest.mark.parametrize(("most", "expected"), [(10**7, [500]), (200, [200, 200, 100])])
def test_a_function_of_arrays_is_called_once_for_each_chunk(most, expected, monkeypatch):
    monkeypatch.setattr(calling, "CHUNK_NUMBERS", most)
    sizes = []

    def build(x):
        sizes.append(len(x))  # which a single number does not have
        return paying(x)

    result = bw.sensitivity(build, {"x": stats.norm()}, ONCE, draws=500)
    assert [size for size in sizes if size > 1] == expected
    assert len(sizes) <= 1 + 11 * len(expected)
    assert list(result.draws().value) == pytest.approx(list(result.parameters().x))


@pytest.mark.parametrize(
    "meaning",
    [
        lambda x: x / np.sum([x, 1 + 0 * x]),
        lambda x: x * (2 if np.any(x > 0.99) else 1),
        lambda x: np.minimum(x, np.quantile(x, 0.99)),
        lambda x: np.sort(x) if np.ndim(x) else x,
        lambda x: np.max(x),
        lambda x: max(x, 0.5),
    ],
)
def test_a_function_that_means_something_else_by_arrays_is_called_for_each_draw(meaning):
    draws = pd.DataFrame({"x": np.append(np.random.default_rng(0).random(60), [0.999, 0.5])})
    result = bw.sensitivity(lambda x: paying(meaning(x)), draws, ONCE)
    assert list(result.draws().value) == pytest.approx([meaning(x) for x in draws.x])


def test_arrays_are_checked_on_the_actions_that_the_nominal_policy_does_not_take():
    def build(x):
        costs = np.stack([1 + 0 * x, np.max(x) + 0 * x], axis=-1).reshape(-1, 1, 2)
        return bw.from_arrays(np.ones((1, 2, 1)), costs=costs, start=0, axes="draw,state,action,next")

    result = bw.sensitivity(build, pd.DataFrame({"x": [0.5] * 5 + [3.0] * 15}), ONCE)
    assert result.regret().value == pytest.approx(0.5 * 5 / 20)
    assert "other results" in result.notes[0]


@pytest.mark.parametrize("takes_arrays", [False, True])
def test_a_bad_draw_is_named_with_its_parameters(takes_arrays, monkeypatch):
    monkeypatch.setattr(calling, "CHUNK_NUMBERS", 80)

    def build(dies):
        matrix = np.moveaxis([[1 - dies, dies], [0 * dies, 1 + 0 * dies]], (0, 1), (-2, -1))
        return bw.from_arrays(matrix, [1, 0], start=0, axes="draw,state,next" if takes_arrays else None)

    for bad, cause in ((1.25, ""), (0, ".*infinite")):
        draws = pd.DataFrame({"dies": np.where(np.arange(50) == 33, bad, 0.5)})
        with pytest.raises(bw.ModelError, match=rf"^draw 33 \(dies={bad}\): (?!draw){cause}"):
            bw.sensitivity(build, draws, bw.Total())


def test_an_error_in_the_function_itself_has_a_note_of_the_draw():
    with pytest.raises(ZeroDivisionError) as raised:
        bw.sensitivity(lambda x: paying(1 / float(x)), pd.DataFrame({"x": [1.0, 0.0]}), ONCE)
    assert raised.value.__notes__ == ["This was draw 1 (x=0)."]


def test_columns_that_cannot_move_alone_have_no_bar():
    draws = pd.DataFrame({"stays": [0.2, 0.6], "leaves": [0.8, 0.4], "pay": [1.0, 3]})
    result = bw.sensitivity(lambda p: bw.from_arrays([[p.stays, p.leaves], [0, 1]], [p.pay, 0], start=0), draws, ONCE)
    assert result.tornado().set_index("parameter").swing.dropna().to_dict() == pytest.approx({"pay": 2})


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"x": stats.beta}, "family"),
        ({"x": stats.beta(-1, 1)}, "cannot be drawn"),
        ({"x": [1, 2]}, "no parameter varies"),
        ({"x": stats.norm(), "y": 1}, "does not fit"),
        (pd.DataFrame({"x": [1, np.nan]}), "draw 1: the parameter 'x' is nan"),
    ],
)
def test_bad_parameters_are_refused(parameters, words):
    with pytest.raises(bw.ModelError, match=words):
        bw.sensitivity(lambda x: paying(x), parameters, ONCE)


COUNTS = {"state": ["ill"] * 3, "next_state": ["gone", "ill", "dead"], "count": [0, 30, 10], "cost": [1, 1, 1]}
ENDS = {"terminal": ["dead", "gone"]}
LOG = pd.DataFrame({"episode": np.arange(10).repeat(5), "state": (["ill"] * 4 + ["dead"]) * 10})


@pytest.mark.parametrize(
    "source",
    [
        lambda: bw.from_table(COUNTS, start="ill", **ENDS),
        lambda: bw.from_table(COUNTS | {"probability": [0, 0.75, 0.25]}, start="ill", **ENDS),
        lambda: bw.fit(COUNTS, **ENDS),
        lambda: bw.fit([[0, 0], [10, 30]], terminal=[0]).model.starting_at(1),
        lambda: bw.read_log(LOG, terminal="dead"),
    ],
)
def test_counts_give_a_lifetime_the_interval_of_their_beta_distribution(source):
    result = bw.sensitivity(source(), bw.Horizon(400, reward=1), draws=4000)
    row, exact = result.table().iloc[0], 1 / np.array(stats.beta(10, 30).interval(0.95))
    assert [row.nominal, row.high, row.low] == pytest.approx([4, *exact], rel=0.04)
    assert result.tornado().swing[0] == pytest.approx(exact[0] - exact[1])


def test_a_prior_makes_unseen_transitions_possible():
    fitted = bw.fit([[8, 0], [0, 0]], terminal=[1], prior=0.5)
    row = bw.sensitivity(fitted, bw.Reach(1, within=1), draws=4000).table().iloc[0]
    assert [row["mean"], row.sd] == pytest.approx([stats.beta(0.5, 8.5).mean(), stats.beta(0.5, 8.5).std()], rel=0.1)


@pytest.mark.parametrize("prior", [0, 1e-9])
def test_a_logs_rewards_have_the_standard_error_of_their_mean(prior):
    paid = np.random.default_rng(0).exponential(50, 200)
    log = bw.read_log(pd.DataFrame({"state": "on", "next_state": "on", "reward": paid}))
    row = bw.sensitivity(bw.fit(log, prior=prior), ONCE, draws=4000).table().iloc[0]
    assert row.sd == pytest.approx(stats.sem(paid), rel=0.05)


def staying(**columns):
    return bw.from_table({"state": ["a"], "next_state": ["a"], "probability": [1]} | columns, start="a")


@pytest.mark.parametrize(
    ("columns", "law"),
    [
        ({"cost": 100, "cost_sd": 50}, stats.gamma(4, scale=25)),
        ({"Cost ($)": 100, "Cost (SE)": 50}, stats.gamma(4, scale=25)),
        ({"cost": 100, "95% CI": "2.002 - 197.998"}, stats.gamma(4, scale=25)),
        ({"utility": 0.8, "SD": 0.08}, stats.beta(19.2, 4.8)),
        ({"profit": -5, "standard deviation of profit": 2}, stats.norm(-5, 2)),
        ({"cost": 100, "cost low": 80, "cost high": 160}, stats.beta(2, 4, 80, 80)),
        ({"cost": 100, "Range": "80 to 160"}, stats.beta(2, 4, 80, 80)),
    ],
)
def test_a_spread_beside_a_reward_gives_its_documented_distribution(columns, law):
    model = staying(**{name: [cell] for name, cell in columns.items()})
    assert (len(model.rewards), model.notes) == (1, ())
    assert stats.kstest(bw.sensitivity(model, ONCE, draws=3000).draws().iloc[:, -1], law.cdf).pvalue > 0.001


def test_what_two_strategies_have_in_common_is_drawn_once():
    def arm(drug, order):
        table = pd.DataFrame(COUNTS | {"cost sd": [0.2] * 3, "drug cost": [drug] * 3})
        return bw.from_table(table.iloc[order], start="ill", **ENDS)

    arms = {"old": arm(0, [0, 1, 2]), "new": arm(1e-3, [2, 1, 0])}
    result = bw.sensitivity(arms, bw.Horizon(5, reward={"cost": 1, "drug cost": 1}))
    assert list(result.strategies().probability) == [1, 0]
    assert result.parameters().shape[1] == 3


def test_a_spread_holds_across_the_steps_of_a_table_by_age_and_chunks_change_nothing(monkeypatch):
    rows = {"state": ["a"] * 3, "next_state": ["a"] * 3, "probability": [1] * 3, "age": [60, 61, 62]}
    model = bw.from_table(rows | {"cost": [100, 100, 7], "cost sd": [10, 10, None]}, start="a")
    result = bw.sensitivity(model, bw.Horizon(3), draws=40)
    assert list(result.draws().cost) == pytest.approx(list(2 * result.parameters()["cost of a"] + 7))
    monkeypatch.setattr(own_inputs, "CHUNK_NUMBERS", 100)
    assert bw.sensitivity(model, bw.Horizon(3), draws=40).draws().equals(result.draws())


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"cost": [100], "cost sd": [-1]}, "below 0"),
        ({"cost": [100], "cost sd": ["10%"]}, "in percent"),
        ({"cost": [100], "sd": ["unknown"]}, "'sd'"),
        ({"cost": [100], "low": [110], "high": [120]}, "low end"),
        ({"utility": [0.9], "sd": [0.5]}, "utility of a .* no number from 0 to 1"),
        ({"cost": [100]}, "no input is uncertain"),
    ],
)
def test_a_faulty_spread_holds_up_only_the_analysis_that_needs_it(columns, words):
    model = staying(**columns)
    assert bw.evaluate(model, ONCE).start_value == pytest.approx(next(iter(columns.values()))[0])
    with pytest.raises(bw.ModelError, match=words):
        bw.sensitivity(model, ONCE)


def test_a_model_with_other_numbers_has_lost_the_spreads_of_the_old_ones():
    with pytest.raises(bw.ModelError, match="no input is uncertain"):
        bw.sensitivity(staying(cost=[100], sd=[5]).with_rewards(costs=[1]), ONCE)
