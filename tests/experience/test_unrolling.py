import numpy as np
import pytest
from stepwise import COUNTINGS, model_of, random_step

import bellwright as bw


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(5)
    return bw.by_step([model_of(random_step(rng, 3, actions)) for actions in ["ab", "bc", "c", "abc", "ab"]])


def test_each_step_of_an_episode_follows_its_own_model(model):
    policy = bw.solve(model, bw.Horizon(5)).policy
    log = bw.simulate(model, policy, episodes=4000, steps=5, seed=1)
    states, rewards = log.state.reshape(-1, 6), log.reward.reshape(-1, 6)
    expected = bw.cohort(model, 5, policy)
    for step, rule in enumerate(policy.steps):
        assert np.bincount(states[:, step + 1], minlength=3) / 4000 == pytest.approx(
            expected.shares[step + 1], abs=0.03
        )
        assert np.array_equal(rewards[:, step], rule.model.reward().per_pair[rule.choice[states[:, step]]])
        assert np.array_equal(log.actions.take(log.action[step::6]), rule.actions[states[:, step]])
    assert bw.simulate(model, policy, steps=0).n_steps == 0


def test_the_same_model_at_each_step_gives_its_own_log():
    walk = bw.from_arrays([[0.5, 0.3, 0.2], [0.4, 0.4, 0.2], [0, 0, 1]], [[1, 2, 3], [4, 5, 6], [0, 0, 0]], terminal=2)
    plain, stepwise = (bw.simulate(one, episodes=20, steps=6, seed=3) for one in (walk, bw.by_step([walk] * 6)))
    assert plain.table().equals(stepwise.table())
    assert np.array_equal(plain.ended, stepwise.ended)


@pytest.mark.parametrize("counting", COUNTINGS)
def test_monte_carlo_values_agree_with_the_proven_ones(model, counting):
    objective = bw.Horizon(5, [0.9, 1.1, 0.5, 1, 0.8], [1, 20, 300], counting=counting)
    for one in model, model.at(0):
        policy = bw.Policy.uniform(one)
        estimate = bw.monte_carlo(one, objective, policy, episodes=4000, seed=2)
        assert (
            np.abs(estimate.values - bw.evaluate(one, objective, policy).values) < 4 * estimate.standard_error
        ).all()


def test_monte_carlo_reaches_within_some_steps(model):
    objective, policy = bw.Reach(2, avoid=1, within=4), bw.Policy.uniform(model)
    estimate = bw.monte_carlo(model, objective, policy, episodes=4000, seed=2, states=[0, 2])
    exact = bw.evaluate(model, objective, policy).values
    assert estimate.values == pytest.approx([exact[0], np.nan, 1], abs=0.03, nan_ok=True)
    assert bw.monte_carlo(model, bw.Horizon(0, 1, [1, 2, 3], counting="end"), policy).values.tolist() == [1, 2, 3]
