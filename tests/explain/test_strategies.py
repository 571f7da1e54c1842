from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

import bellwright as bw

ONCE = {"cost": bw.Horizon(1), "effect": bw.Horizon(1)}


def point(cost, effect):
    return bw.from_arrays([[1.0]], {"qaly": [effect]}, costs=[cost], start=0)


def analysed(points, **options):
    return bw.cost_effectiveness({name: point(*one) for name, one in points.items()}, **ONCE, **options)


def test_strict_and_extended_dominance_are_told_apart():
    result = analysed({"dear": (900, 4), "none": (0, 1), "kinked": (300, 2), "worse": (500, 2.5), "good": (400, 3)})
    table = result.table(threshold=300).set_index("strategy")
    assert list(table.index) == ["none", "kinked", "good", "worse", "dear"]
    assert list(table.dominance) == ["", "extended", "", "strict", ""]
    assert list(table.dominated_by[table.dominated]) == ["none and good", "good"]
    assert table.icer.dropna().to_dict() == pytest.approx({"good": 200, "dear": 500})
    assert table.net_benefit["good"] == pytest.approx(500) == result.net_benefit(300)["good"]
    assert [result.best(price) for price in (0, 199, 201, 499, 501)] == ["none", "none", "good", "good", "dear"]
    assert list(result.switches().above) == ["good", "dear"]


@pytest.mark.parametrize("seed", range(12))
def test_the_frontier_is_that_of_exact_arithmetic_however_the_amounts_round(seed):
    whole = [tuple(row) for row in np.random.default_rng(seed).integers(0, 5, (8, 2)).tolist()]

    def is_beaten(cost, effect):
        mixtures = [
            (a[0] + Fraction(effect - a[1], b[1] - a[1]) * (b[0] - a[0]), effect)
            for a, b in combinations(whole, 2)
            if min(a[1], b[1]) < effect < max(a[1], b[1])
        ]
        return any(c <= cost and e >= effect and (c, e) != (cost, effect) for c, e in whole + mixtures)

    # Equal amounts are reached by different sums, and so differ in their last bits.
    def cohort(name, cost, effect):
        row = np.random.default_rng([seed, name]).dirichlet(np.ones(3))
        return bw.from_arrays([row] * 3, {"qaly": [effect / 10] * 3}, costs=[cost / 10] * 3, start=row)

    models = {name: cohort(name, *one) for name, one in enumerate(whole)}
    result = bw.cost_effectiveness(models, cost=bw.Horizon(30, 0.97), effect=bw.Horizon(30, 0.97))
    assert set(result.frontier) == {name for name, one in enumerate(whole) if not is_beaten(*one)}


def test_equal_strategies_share_their_icer_and_make_one_switch():
    result = analysed({"none": (0, 0), "brand": (6, 2), "generic": (6, 2)})
    assert list(result.table().icer[1:]) == pytest.approx([3, 3])
    assert list(result.switches().above) == ["brand"]


def test_the_hiv_study_has_its_published_icer_with_a_discount_for_costs_alone():
    counts = np.array([[1251, 350, 116, 17], [0, 731, 512, 15], [0, 0, 1312, 437], [0, 0, 0, 1]])
    mono = counts / counts.sum(axis=1, keepdims=True)
    both = np.triu(mono, 1) * 0.509
    both += np.diag(1 - both.sum(axis=1))

    def year(matrix, drugs):
        costs = matrix @ np.array([2756 + drugs, 3052 + drugs, 9007 + drugs, 0]) / 1.06
        return bw.from_arrays(matrix, {"life": 1 - matrix[:, 3]}, costs=costs, start=0)

    models = {"mono": year(mono, 2278), "both": bw.by_step([year(both, 4364.5)] * 2 + [year(mono, 2278)] * 18)}
    table = bw.cost_effectiveness(models, cost=bw.Horizon(20, 1 / 1.06), effect=bw.Horizon(20)).table()
    assert list(table.cost) == pytest.approx([44_663.45, 50_601.65], abs=0.01)
    assert list(table.effect) == pytest.approx([7.991207, 8.937389], abs=1e-6)
    assert table.icer_lower[1] <= table.icer[1] <= table.icer_upper[1] == pytest.approx(6275.956, abs=1e-3)


@pytest.fixture
def clinic():
    matrices = {"wait": [[0.5, 0.5], [0, 1]], "treat": [[0.75, 0.25], [0, 1]]}
    costs = [[10, 40], [0, 0]]
    return bw.from_arrays(matrices, {"qaly": [1, 0]}, costs=costs, states=["ill", "dead"], terminal="dead", start="ill")


def test_policies_of_one_model_are_compared_as_they_are_given(clinic):
    total = {"cost": bw.Total(), "effect": bw.Total()}
    for result in (
        bw.cost_effectiveness(clinic, **total),
        bw.cost_effectiveness(clinic, policies={"wait": {"ill": "wait"}, "treat": "treat"}, **total),
        bw.cost_effectiveness({"wait": bw.Policy.of(clinic, {"ill": "wait"}), "treat": (clinic, "treat")}, **total),
    ):
        table = result.table()
        assert list(table.strategy) == ["wait", "treat"]
        assert [*table.cost, *table.effect, table.icer[1]] == pytest.approx([20, 160, 2, 4, 70])


def test_an_effect_that_is_minimised_counts_as_averted(clinic):
    deaths = bw.Reach("dead", within=1, minimize=True)
    result = bw.cost_effectiveness(clinic, cost=bw.Horizon(1), effect=deaths)
    assert result.table().icer[1] == pytest.approx(30 / 0.25)
    assert "averted" in repr(result)


def test_batches_are_compared_by_their_means_and_draw_by_draw():
    costs = np.array([10.0, 30, 50, 70])
    new = bw.from_arrays([[1.0]], {"qaly": [2]}, costs=costs[:, None, None], start=0, axes="draw,state,next")
    result = bw.cost_effectiveness({"old": point(0, 1), "new": new}, **ONCE)
    assert result.switches().loc[0, ["threshold", "error"]].tolist() == pytest.approx([40, costs.std(ddof=1) / 2])
    curves = result.acceptability([20, 30, 60]).query("strategy == 'new'")
    assert list(curves.probability) == [0.25, 0.375, 0.75]  # the tie at 30 is shared
    assert list(curves.is_best) == [False, False, True]
    assert result.evpi(60).value == pytest.approx(10 / 4)


def test_what_cannot_be_compared_is_refused_by_name(clinic):
    unstarted = bw.from_arrays([[1.0]], {"qaly": [1]}, costs=[1])
    for strategies, objectives, words in [
        ({"x": clinic}, ONCE, "strategy 'x': .* needs a policy"),
        ({"x": unstarted}, ONCE, "strategy 'x': .* no start"),
        ({"x": point(1, 1)}, {"cost": bw.Total(), "effect": bw.Total()}, "strategy 'x': .* is infinite"),
        ({"x": [point(1, 1)] * 2, "y": [point(1, 1)] * 3}, ONCE, "as many draws"),
        (clinic, {"cost": bw.Total(reward="qaly"), "effect": bw.Total(reward="cost")}, "Swap"),
        (bw.from_arrays([[1.0]], costs=[1], start=0), ONCE, "both 'cost'"),
        ({}, ONCE, "no strategies"),
    ]:
        with pytest.raises(bw.ModelError, match=words):
            bw.cost_effectiveness(strategies, **objectives)
