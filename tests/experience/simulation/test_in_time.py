"""Episodes of models with rates or durations."""

import numpy as np
import pytest

import bellwright as bw

RATES = {"slow": [[0, 1, 0.2], [2, 0, 0.5], [0, 0, 0]], "fast": [[0, 1, 0.1], [6, 0, 0.3], [0, 0, 0]]}
ONCE = [np.array([[0, 4, 0], [1, 0, 9], [0, 0, 0]])] * 2
ENDING = bw.from_rates(RATES, costs=[[1, 2], [3, 8], [0, 0]], once=ONCE, start=0)
MACHINE = bw.from_rates([[0, 0.5], [2, 0]], costs=[1, 10], once=[[0, 3], [0, 0]], start=0)
TIMED = bw.from_table(
    {"from": [0, 0, 1], "to": [0, 1, 0], "p": [0.5, 0.5, 1], "duration": [1, 2.5, 4]}
    | {"cost once": [0, 7, 2], "cost per time": [1, 1, 3]},
    start=0,
)


@pytest.mark.parametrize(
    ("model", "objective", "policy"),
    [
        (ENDING, bw.Total(), ["slow", "fast", "slow"]),
        (ENDING, bw.Until(2, reward=1), "uniform"),
        (ENDING, bw.Discounted(rate=0.3), "uniform"),
        (ENDING, bw.Reach(2, within=1.5), ["slow", "fast", "slow"]),
        (ENDING, bw.Reach(2, avoid=1), "uniform"),
        (ENDING, bw.Horizon(2.5, terminal_values=[0, 5, 20], rate=0.2), "uniform"),
        (MACHINE, bw.Average(), None),
        (MACHINE, bw.Discounted(rate=0.05), None),
        (TIMED, bw.Average(), None),
        (TIMED, bw.Discounted(0.8), None),
    ],
)
def test_estimates_agree_with_the_proven_values(model, objective, policy):
    policy = bw.Policy.uniform(model) if policy == "uniform" else policy
    found, exact = (
        bw.monte_carlo(model, objective, policy, episodes=20_000, seed=1),
        bw.evaluate(model, objective, policy),
    )
    assert (np.abs(found.values - exact.values) <= 4 * found.standard_error + 1e-5).all()
    assert (found.standard_error <= 0.02 * np.abs(exact.values) + 1e-9).all()


def test_the_rates_come_back_from_the_events_even_through_a_file(tmp_path):
    log = bw.simulate(ENDING, ["slow", "fast", "slow"], episodes=2000, time=5, seed=0)
    log.write(tmp_path / "log.csv")
    for events in (log, bw.read_log(tmp_path / "log.csv")):
        table = bw.fit_rates(events).table(0.999)
        assert table.action.tolist() == ["slow", "slow", "fast", "fast"]
        assert ((table.lower < [1, 0.2, 6, 0.3]) & (table.upper > [1, 0.2, 6, 0.3])).all()
        assert (table.upper < 1.6 * table.lower).all()
        with pytest.raises(bw.ModelError, match="fit_rates"):
            bw.fit(events)


def test_an_episode_is_watched_until_the_time_and_earns_what_accrues():
    log = bw.simulate(MACHINE, episodes=3, time=20, seed=0)
    assert log.time[log.last_rows].tolist() == [20] * 3
    rows = np.delete(np.arange(len(log)), log.last_rows)
    state, following, gaps = log.state[rows], log.state[rows + 1], np.diff(log.time)[rows]
    assert (state == following).sum() == 3
    np.testing.assert_allclose(log.reward[rows], np.where(state, 10, 1) * gaps + 3 * (following > state))
    longer = bw.simulate(MACHINE, time=40, seed=0)
    assert longer.time[: log.last_rows[0]].tolist() == log.time[: log.last_rows[0]].tolist()


def test_durations_are_kept_to_and_a_state_that_is_never_left_stops_the_episode():
    log = bw.simulate(TIMED, steps=50, seed=0)
    steps = zip(log.state[:-1], log.state[1:], np.diff(log.time), log.reward, strict=False)
    assert set(steps) == {(0, 0, 1, 1), (0, 1, 2.5, 9.5), (1, 0, 4, 14)}
    log = bw.simulate(ENDING, bw.Policy.uniform(ENDING), episodes=5, steps=10_000, seed=0)
    assert log.state[log.last_rows].tolist() == [2] * 5


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: bw.simulate(MACHINE), "time= or steps="),
        (lambda: bw.simulate(bw.from_arrays([[1]]), time=3), "moves in steps"),
        (lambda: bw.monte_carlo(TIMED, bw.Horizon(3)), "durations"),
        (lambda: bw.monte_carlo(MACHINE, bw.Discounted(0.9)), "rate="),
        (lambda: bw.to_gymnasium(MACHINE), "discretize"),
        (lambda: bw.q_learning(MACHINE, bw.Discounted(0.9), episodes=1), "discretize"),
    ],
)
def test_what_does_not_fit_the_kind_of_time_is_refused(work, cause):
    with pytest.raises(bw.ModelError, match=cause):
        work()
