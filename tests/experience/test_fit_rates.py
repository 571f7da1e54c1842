"""Rates from visits and from events, and the logs that are no equal steps."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import bellwright as bw
from bellwright.experience.rates.panel import Panel

HEART = [(1, 2), (1, 4), (2, 1), (2, 3), (2, 4), (3, 2), (3, 4)]
EVENTS = {"id": [1, 1, 1, 1, 2, 2], "time": [0, 2, 3, 7, 1, 5], "state": ["up", "down", "up", "up", "up", "down"]}


@pytest.fixture
def heart(corpus):
    return bw.read_log(corpus / "logs/cav.csv", episode="PTNUM", time="years", state="state", terminal=4)


def visits(generator, people, seed):
    rng, rows = np.random.default_rng(seed), []
    gaps = [0.3, 1, 2.5]
    matrices = [expm(np.array(generator) * gap) for gap in gaps]
    for person in range(people):
        time = state = 0
        for which in rng.integers(3, size=5):
            rows.append((person, time, state))
            time, state = time + gaps[which], rng.choice(len(generator), p=matrices[which][state].clip(0))
    return pd.DataFrame(rows, columns=["id", "time", "state"])


def test_heart_transplants_give_the_published_rates(heart):
    fitted = bw.fit_rates(heart, allowed=HEART)
    assert -2 * fitted.log_likelihood == pytest.approx(3986.087, abs=1e-3)
    rates = [0.1261, 0.0486, 0.2379, 0.3051, 0.0759, 0.1506, 0.3344]
    assert fitted.table().rate.tolist() == pytest.approx(rates, abs=1e-4)
    assert fitted.model.exit_rates[0] == pytest.approx(0.1261 + 0.0486, abs=2e-4)


def test_deaths_may_be_known_to_the_day(heart):
    fitted = bw.fit_rates(heart, allowed=HEART, exact=4)
    assert -2 * fitted.log_likelihood == pytest.approx(3968.798, abs=1e-3)


@pytest.mark.parametrize("rates", [[0.5, 0.5, 0, 0.5], [300, 1e-4, 40, 2]])
@pytest.mark.parametrize("is_exact", [False, True])
def test_the_likelihood_and_its_gradient_are_those_of_the_exponential(rates, is_exact):
    sources, targets = np.array([0, 0, 1, 1]), np.array([1, 2, 0, 2])
    cells, gaps, weights = np.array([0, 1, 2, 4, 5]), np.array([0.1, 3, 1, 2, 0.01]), np.arange(1.0, 6)

    def plainly(rates):
        generator = np.zeros((3, 3), complex)
        generator[sources, targets] = rates
        generator -= np.diag(generator.sum(1))
        last = np.where([False, False, is_exact], generator, np.eye(3))
        return weights @ np.log([(expm(generator * t) @ last).flat[c] for c, t in zip(cells, gaps, strict=True)])

    panel = Panel(cells, gaps, weights, sources, targets, np.array([False, False, is_exact]))
    height, gradient = panel.log_likelihood(np.array(rates))
    assert height == pytest.approx(plainly(rates).real, rel=1e-10)
    assert gradient == pytest.approx([plainly(rates + 1e-20j * unit).imag * 1e20 for unit in np.eye(4)], rel=1e-7)


def test_one_gap_gives_the_binomial_estimate_and_its_standard_error():
    log = bw.read_log({"id": np.arange(200) // 2, "time": [0, 2] * 100, "state": [0, 1] * 40 + [0, 0] * 60}, terminal=1)
    rate, lower, upper = bw.fit_rates(log).table().loc[0, ["rate", "lower", "upper"]]
    assert rate == pytest.approx(-np.log(0.6) / 2, rel=1e-6)
    error = np.sqrt(0.4 * 0.6 / 100) / (0.6 * -np.log(0.6))
    assert [lower, upper] == pytest.approx(rate * np.exp(np.array([-1.959964, 1.959964]) * error), rel=1e-5)


def test_a_change_that_only_happens_by_way_of_another_state_gets_a_rate_near_zero():
    table = bw.fit_rates(bw.read_log(visits([[-0.5, 0.5, 0], [0, -0.5, 0.5], [0, 0, 0]], 400, 1))).table(0.999)
    assert (table.lower <= [0.5, 1e-3, 0.5]).all()
    assert (table.upper >= [0.5, 0, 0.5]).all()
    assert table.rate[1] < 0.02


def test_events_have_a_closed_form_that_counts_the_time_until_watching_ended():
    fitted = bw.fit_rates(bw.read_log(EVENTS), observed="events")
    table = fitted.table().set_index("state")
    assert table.rate.to_dict() == {"down": 1, "up": 2 / 10}
    assert table.loc["up", ["lower", "upper"]].tolist() == pytest.approx([0.02422, 0.72247], rel=1e-3)
    assert fitted.log_likelihood == pytest.approx(2 * np.log(0.2) - 3)


def test_dates_need_a_unit():
    log = bw.read_log(EVENTS | {"time": np.datetime64("2020-01-01") + np.array(EVENTS["time"])})
    with pytest.raises(bw.ModelError, match="need a unit"):
        bw.fit_rates(log, observed="events")
    assert bw.fit_rates(log, observed="events", unit="weeks").table().rate.tolist() == pytest.approx([7, 1.4])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "does not show what its times are"),
        ({"observed": "events", "allowed": [("up", "down")]}, "from 'down' to 'up'"),
        ({"observed": "visits", "allowed": {"up": "down"}}, "from 'down' to 'up'"),
        ({"observed": "visits", "allowed": [("up", "dwon")]}, "Did you mean 'down'"),
        ({"observed": "visits", "exact": "down"}, "never left"),
        ({"observed": "events", "unit": "days"}, "is for dates"),
    ],
)
def test_what_the_log_leaves_open_or_contradicts_is_refused(options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.fit_rates(bw.read_log(EVENTS), **options)


def test_visits_at_irregular_times_are_no_steps():
    table = visits([[-0.5, 0.5], [0.2, -0.2]], 20, 0).assign(reward=1, action="wait")
    for work in (bw.fit, bw.markov_test, lambda log: bw.recommend(log, bw.Discounted(0.9))):
        with pytest.raises(bw.ModelError, match=r"fit_rates.*as_steps=True"):
            work(bw.read_log(table))
    assert bw.fit(bw.read_log(table, as_steps=True)).counts.to_numpy().sum() == 80


@pytest.mark.parametrize(
    ("times", "states"),
    [
        (pd.date_range("2020-01-01", periods=60, freq="MS"), "aab"),
        (pd.bdate_range("2020-01-01", periods=63).delete([12, 40, 41]), "aab"),
        (pd.bdate_range("2020-03-01", periods=60, tz="Europe/London"), "aab"),
        (np.delete(np.arange(301), 150), "aab"),
        (np.arange(60) ** 3, "abc"),
    ],
)
def test_months_working_days_and_events_are_still_steps(times, states):
    log = bw.read_log({"time": times, "state": list(states) * (len(times) // 3)})
    assert bw.fit(log).counts.to_numpy().sum() == len(times) - 1
