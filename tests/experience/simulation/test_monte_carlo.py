import numpy as np
import pytest

import bellwright as bw
from bellwright.experience.simulation import monte_carlo
from bellwright.runtime import threads


def assert_near(estimate, truth):
    assert np.all(np.abs(estimate.values - truth) <= 4.5 * estimate.standard_error + 1e-9)


def ruin(size=6, p=0.4):
    P = np.zeros((size + 1, size + 1))
    for i in range(1, size):
        P[i, i + 1], P[i, i - 1] = p, 1 - p
    P[0, 0] = P[size, size] = 1
    return bw.from_arrays(P, terminal=[0, size])


@pytest.fixture
def choices():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3, 4))
    return P, (P * R).sum(2), bw.from_arrays(P, R)


@pytest.mark.parametrize("discount", [0, 0.5, 0.95])
def test_a_random_policy_has_the_values_of_its_linear_system(choices, discount):
    P, r, model = choices
    policy = np.random.default_rng(1).dirichlet(np.ones(3), 4)
    truth = np.linalg.solve(np.eye(4) - discount * np.einsum("sa,sat->st", policy, P), (policy * r).sum(1))
    assert_near(bw.monte_carlo(model, bw.Discounted(discount), policy, episodes=20_000, seed=0), truth)


def test_the_far_future_is_not_cut_off():
    # Only step 120 pays, and its weight is 3e-6.
    P, R = np.eye(122, k=1), np.zeros(122)
    P[121, 121], R[120] = 1, 1
    estimate = bw.monte_carlo(bw.from_arrays(P, R), bw.Discounted(0.9), episodes=400_000, seed=0, states=[0])
    assert abs(estimate.values[0] - 0.9**120) < 4 * estimate.standard_error[0] < 0.5 * 0.9**120
    assert np.isnan(estimate.values[1:]).all()


def test_the_standard_error_is_that_of_the_returns_however_large_their_mean():
    model = bw.from_arrays([[0.5, 0.5], [0.5, 0.5]], np.array([[0, 2], [0, 2]]) + 1e9)
    estimate = bw.monte_carlo(model, bw.Horizon(4), episodes=10_000, seed=0)
    assert estimate.standard_error == pytest.approx([0.02, 0.02], rel=0.03)


def test_a_schedule_is_followed_step_by_step(choices):
    P, r, model = choices
    rules, values = [[0, 1, 2, 0], [2, 2, 1, 1], [1, 0, 0, 2]], np.array([5.0, 0, -5, 1])
    horizon = bw.Horizon(3, 0.9, terminal_values=values)
    for rule in reversed(rules):
        values = (r + 0.9 * P @ values)[range(4), rule]
    steps = [bw.Policy.of(model, rule) for rule in rules]
    schedule = bw.Schedule(model, steps[0].choice, None, steps)
    assert_near(bw.monte_carlo(model, horizon, schedule, episodes=20_000, seed=0), values)
    with pytest.raises(bw.ModelError, match="3 steps, not for 4"):
        bw.monte_carlo(model, bw.Horizon(4), schedule)


def test_the_gambler_wins_and_lasts_as_the_closed_forms_say():
    wealth = np.arange(7)
    wins = (1.5**wealth - 1) / (1.5**6 - 1)
    duration = (wealth - 6 * wins) / 0.2
    for objective, truth in [
        (bw.Reach(6), wins),
        (bw.Reach(6, avoid=3), [0, 0, 0, 0, 1 / 4.75, 2.5 / 4.75, 1]),
        (bw.Reach(6, within=2), [0, 0, 0, 0, 0.16, 0.4, 1]),
        (bw.Total(reward=1), duration),
        (bw.Until([0, 6], reward=1), duration),
    ]:
        assert_near(bw.monte_carlo(ruin(), objective, episodes=5000, seed=0), truth)


def test_a_target_that_is_missed_however_rarely_takes_for_ever():
    estimate = bw.monte_carlo(ruin(p=1 - 1e-9), bw.Until(6, reward=1), episodes=10, seed=0)
    assert estimate.values.tolist() == [np.inf] * 6 + [0]


def test_the_average_covers_periodic_and_several_classes():
    P = [[0, 0.25, 0, 0.75, 0], [0, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 0.9, 0.1], [0, 0, 0, 0.3, 0.7]]
    estimate = bw.monte_carlo(bw.from_arrays(P, [100, 1, 3, 0, 40]), bw.Average(), episodes=20_000, seed=0)
    assert_near(estimate, [8, 2, 2, 10, 10])
    assert estimate.standard_error.max() < 0.3


def test_a_total_that_never_stops_growing_is_refused_by_name():
    with pytest.raises(bw.ModelError, match="cannot estimate Total: from state 0"):
        bw.monte_carlo(bw.from_arrays([[0, 1], [1, 0]], [1, 0]), bw.Total())


def test_an_episode_that_will_not_end_is_refused_rather_than_cut(monkeypatch):
    monkeypatch.setattr(monte_carlo, "LONGEST_EPISODE", 1000)
    with pytest.raises(bw.ModelError, match="had not ended after 1,000 steps"):
        bw.monte_carlo(bw.from_arrays([[1, 1e-18], [0, 1]]), bw.Reach(1), seed=0)


def test_a_seed_gives_the_same_bits_at_any_number_of_threads(choices, monkeypatch):
    monkeypatch.setattr(monte_carlo, "RETURNS_PER_BLOCK", 700)
    results = []
    for count, seed in [(1, 5), (3, 5), (3, 6)]:
        monkeypatch.setattr(threads, "_chosen", count)
        estimate = bw.monte_carlo(choices[2], bw.Discounted(0.9), [0, 1, 2, 0], episodes=1000, seed=seed)
        results.append((estimate.values.tolist(), estimate.standard_error.tolist()))
    assert results[0] == results[1] != results[2]
