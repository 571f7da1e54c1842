"""The analyses of a chain, with rates or durations."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from continuous import DIGITS, assert_holds, decimals, generator, solved, stationary, stiff_rates, with_durations

import bellwright as bw

SIZE = 6


@pytest.mark.parametrize("seed", range(12))
def test_the_long_run_of_stiff_rates_lies_within_its_bounds(seed):
    rates = stiff_rates(np.random.default_rng(seed), SIZE)[0]
    model = bw.from_rates(rates)
    with localcontext(DIGITS):
        matrix = generator(decimals(rates))
        shares = stationary(matrix)
        assert_holds(bw.stationary(model)[0], shares)
        assert_holds(bw.long_run(model), shares)
        assert_holds(bw.return_times(model), -1 / (shares * matrix.diagonal()))
        discounted = solved((Decimal(2**-20) * decimals(np.eye(SIZE)) - matrix).T, decimals(np.eye(SIZE)[2]))
        assert_holds(bw.visits(model, 2, rate=2**-20), discounted)


@pytest.mark.parametrize("seed", range(12))
def test_absorption_of_stiff_rates_lies_within_its_bounds(seed):
    rates = stiff_rates(np.random.default_rng(seed), SIZE, density=1)[0]
    rates[:2] = 0
    model = bw.from_rates(rates)
    found, zeros = bw.absorption(model), decimals([0, 0])
    with localcontext(DIGITS):
        matrix = generator(decimals(rates))
        inner = -matrix[2:, 2:]
        chances = solved(inner, matrix[2:, 1])
        assert_holds(found.steps, np.append(zeros, solved(inner, decimals(np.ones(SIZE - 2)))))
        assert_holds(found.into(1), np.append(decimals([0, 1]), chances))
        assert_holds(found.starting_at(2), [1 - chances[0], chances[0]])
        times = solved(inner.T, decimals(np.eye(SIZE - 2)[0]))
    assert bw.visits(model, 2).values == pytest.approx([np.inf, np.inf, *times.astype(float)])
    assert list(found.table().columns[:2]) == ["state", "time"]
    assert bw.return_times(model).values.tolist() == [np.inf] * SIZE


def test_durations_weigh_the_long_run_by_time():
    model = with_durations(np.array([[[0.5, 0.5], [1, 0]]]), np.array([[[1.0, 5], [4, 0]]]), np.zeros((2, 1)))
    assert np.asarray(bw.long_run(model)) == pytest.approx([0.6, 0.4])
    assert np.asarray(bw.return_times(model)) == pytest.approx([5, 10])
    with pytest.raises(bw.ModelError, match="durations has no distribution at a time"):
        bw.distribution(model, 3, start=0)


def test_a_cycle_of_rates_has_no_period():
    found = bw.classes(bw.from_rates([[0, 1], [1, 0]]))
    assert found.is_aperiodic
    assert found[0].period is None
    assert "period" not in f"{found}{found.summary}{found.table()}"


def test_a_cohort_has_exact_totals_at_each_rate():
    model = bw.from_rates([[0, 0.2], [0, 0]], {"years": [1, 0]}, costs={"care": [[0, 50], [0, 0]]}, start=0)
    found = bw.cohort(model, 2.5, size=1000, rate={"years": 0, "care": 0.05})
    times = np.array([0, 1, 2, 2.5])
    assert found.table()["time"].tolist() == times.tolist()
    assert found.counts[:, 0] == pytest.approx(1000 * np.exp(-0.2 * times))
    assert found.rewards["care"] == pytest.approx(10_000 * np.exp(-0.2 * times))
    for name, total in (("years", -5000 * np.expm1(-0.2 * times)), ("care", -40_000 * np.expm1(-0.25 * times))):
        lower, upper = found.total_bounds[name]
        assert ((lower <= total) & (total <= upper) & (upper - lower < 1e-6)).all()
    with pytest.raises(bw.ModelError, match="no steps to discount"):
        bw.cohort(model, 3, discount=0.97)


def test_a_batch_is_followed_through_the_same_times():
    rates, times = np.array([0.2, 3.0]), np.array([0.5, 4.0])
    batch = bw.from_rates(rates[:, None, None] * np.eye(2, k=1), {"years": [1, 0]}, axes="draw,state,next", start=0)
    found = bw.cohort(batch, times, rate=0.1)
    assert found.table()["time"].tolist() == [*times, *times] == [*found.times, *found[1].times]
    assert found.shares[:, :, 0] == pytest.approx(np.exp(-np.outer(rates, times)))
    assert found.totals["years"] == pytest.approx(-np.expm1(-np.outer(rates + 0.1, times)) / (rates + 0.1)[:, None])
    assert bw.cohort(batch, 1.5).times.tolist() == [0, 1, 1.5]
    with pytest.raises(bw.ModelError, match="draw 1 has steps, but draw 0 has rates"):
        bw.cohort([batch[0], bw.discretize(batch[1], 1)], 2)


def test_many_times_make_a_table():
    times = np.linspace(0, 3, 301)
    found = bw.distribution(bw.from_rates([[0, 2], [0, 0]], states=["up", "down"], start="up"), times)
    assert found.table()["up"].to_numpy() == pytest.approx(np.exp(-2 * times), rel=1e-9)
    assert found[100]["down"] == pytest.approx(1 - np.exp(-2))
    assert repr(found).split()[:3] == ["time", "up", "down"]
