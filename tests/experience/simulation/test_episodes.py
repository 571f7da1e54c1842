import numpy as np
import pytest
from scipy import sparse, stats

import bellwright as bw
from bellwright.experience.simulation import episodes as simulation
from bellwright.runtime import threads


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.full(6, 0.5), (6, 2)) * (rng.random((6, 2, 6)) < 0.8) + 0.01 * np.eye(6)[5]
    return P / P.sum(2, keepdims=True), rng.normal(size=(6, 2, 6))


def steps_of(log):
    rows = np.setdiff1d(np.arange(len(log)), log.offsets[1:] - 1)
    return log.state[rows], log.action[rows], log.state[rows + 1], log.reward[rows]


@pytest.mark.parametrize(("episodes", "steps", "terminal"), [(1, 200_000, []), (20_000, 30, [5])])
def test_steps_follow_the_policy_the_probabilities_and_the_rewards(arrays, episodes, steps, terminal):
    P, R = arrays
    model = bw.from_arrays(P, R, terminal=terminal)
    log = bw.simulate(model, np.tile([0.3, 0.7], (6, 1)), episodes=episodes, steps=steps, seed=0)
    state, action, following, reward = steps_of(log)
    np.testing.assert_array_equal(reward, R[state, action, following])
    seen = np.zeros(P.shape)
    np.add.at(seen, (state, action, following), 1)
    expected = seen.sum((1, 2))[:, None, None] * np.array([0.3, 0.7])[:, None] * P
    assert not seen[expected == 0].any()
    assert stats.chisquare(seen[expected > 0], expected[expected > 0], ddof=5 - len(terminal)).pvalue > 1e-3
    assert np.all(log.ended | (log.lengths == steps + 1))
    assert not np.isin(state, terminal).any()


@pytest.mark.parametrize(
    "P", [np.eye(7)[[1, 2, 3, 4, 5, 6, 0]], (np.eye(50) + np.roll(np.eye(50), 1, 1)) / 2, np.full((3, 3), 1 / 3)]
)
@pytest.mark.parametrize("episodes", [1, 5])
def test_the_log_depends_on_neither_threads_nor_lanes(P, episodes, monkeypatch):
    logs = []
    for count, lanes in [(1, 1), (3, 8)]:
        monkeypatch.setattr(threads, "_chosen", count)
        monkeypatch.setattr(simulation, "CACHED_LANES", lanes)
        logs.append(bw.simulate(bw.from_arrays(P), episodes=episodes, steps=400_000 // episodes, seed=3).state)
    np.testing.assert_array_equal(*logs)


def test_more_episodes_and_steps_only_add_to_a_log(arrays):
    model, policy = bw.from_arrays(*arrays), [0, 1, 0, 1, 0, 1]
    short, long = (bw.simulate(model, policy, episodes=e, steps=n, seed=1).table() for e, n in [(3, 4), (50, 900)])
    assert short.state.tolist() == long.query("episode < 3 and step <= 4").state.tolist()
    assert short.state.tolist() != bw.simulate(model, policy, episodes=3, steps=4, seed=2).table().state.tolist()


def test_a_schedule_and_a_start_are_followed():
    model = bw.from_arrays([[[1, 0], [1, 0]], [[0, 1], [0, 1]]], axes="action,state,next", states="ab", actions="AB")
    rules = [bw.Policy.of(model, [action] * 2) for action in "ABB"]
    table = bw.simulate(model, bw.Schedule(model, rules[0].choice, None, rules), steps=3, start="b").table()
    assert (table.state.tolist(), table.action.tolist()) == (list("babb"), [*"ABB", None])


def test_a_chain_takes_the_same_path_with_and_without_rewards(arrays):
    bare, paying = bw.from_arrays(arrays[0][:, 0]), bw.from_arrays(arrays[0][:, 0], np.ones(6))
    np.testing.assert_array_equal(*(bw.simulate(m, episodes=7, steps=9000, seed=0).state for m in (bare, paying)))


def test_a_schedule_is_followed_in_a_model_too_large_for_the_cache():
    # Action 0 moves on by one state and action 1 by two.
    size, state, action = 40_000, *np.divmod(np.arange(80_000), 2)
    P = sparse.csr_array((np.ones(2 * size), (state + action + 1) % size, np.arange(2 * size + 1)))
    model = bw.from_pairs(P, state * 1.0, state, action)
    rules = [bw.Policy.of(model, np.full(size, action)) for action in (0, 1, 1)]
    schedule = bw.Schedule(model, rules[0].choice, None, rules)
    log = bw.simulate(model, schedule, episodes=3000, steps=3, seed=0)
    assert (np.diff(log.state.reshape(-1, 4)) % size == [1, 2, 2]).all()
    values = bw.monte_carlo(model, bw.Horizon(3), schedule, episodes=1, seed=0).values
    np.testing.assert_array_equal(values[:-3], 3 * np.arange(size - 3) + 4)


def test_a_sum_of_rewards_is_logged():
    table = {"state": ["a"], "next_state": ["a"], "probability": [1], "reward": [5], "cost": [2]}
    log = bw.simulate(bw.from_table(table), steps=2, reward={"reward": 1, "cost": -1})
    assert log.reward[:2].tolist() == [3, 3]
    with pytest.raises(bw.ModelError, match="a log has one reward"):
        bw.td_values(log, bw.Discounted(0.5, reward={"reward": 2}))


def test_a_huge_step_limit_costs_nothing_where_episodes_end():
    model = bw.from_arrays([[0.5, 0.5], [0, 1]], terminal=[1])
    ending = bw.simulate(model, steps=10**15, episodes=2000, seed=0)
    assert ending.n_steps / 2000 == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    "options", [{"steps": -1}, {"steps": 1, "episodes": 0.5}, {"steps": 10**12}, {"steps": 1, "seed": -1}]
)
def test_impossible_sizes_are_refused(options):
    with pytest.raises(bw.ModelError):
        bw.simulate(bw.from_arrays([[1.0]]), **options)


def test_a_fit_that_is_passed_for_its_model_is_told_apart():
    with pytest.raises(TypeError, match=r"Pass its \.model"):
        bw.simulate(bw.fit([[1, 1], [1, 1]]), steps=1)


def test_pairs_that_share_rows_each_follow_their_own():
    state, action = np.divmod(np.arange(40_000), 200)
    halves = np.kron(np.eye(2), np.full(100, 0.01))
    model = bw.from_pairs(halves[action % 2], action * 1.0, state, action)
    assert model.dynamics.shared_row is not None
    _, action, following, reward = steps_of(bw.simulate(model, bw.Policy.uniform(model), steps=5000, seed=0))
    np.testing.assert_array_equal(following // 100, action % 2)
    np.testing.assert_array_equal(reward, action)
