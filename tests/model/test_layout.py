"""Replacing a model's rewards."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bellwright as bw

RNG = np.random.default_rng(0)
P = RNG.dirichlet(np.ones(3), (3, 3))
OPTIONS = {"axes": "action,state,next", "terminal": [2], "available": [[1, 0, 1], [1, 1, 1], [1, 1, 1]]}
FORMS = {
    "one number": 2.5,
    "by state": RNG.random(3),
    "a dict by state": {1: 4.0},
    "by pair": RNG.random((3, 3)),
    "a frame": pd.DataFrame(RNG.random((3, 3)), index=[2, 0, 1], columns=[1, 2, 0]),
    "by transition": RNG.random((3, 3, 3)),
    "sparse by transition": [sparse.csr_array(np.triu(RNG.random((3, 3)))) for _ in range(3)],
    "named": {"a": RNG.random(3), "b": RNG.random((3, 3, 3))},
}


@pytest.mark.parametrize("form", FORMS)
def test_new_rewards_are_those_of_a_model_built_with_them(form):
    model = bw.from_arrays(P, 0.0, **OPTIONS)
    replaced, built = model.with_rewards(FORMS[form]), bw.from_arrays(P, FORMS[form], **OPTIONS)
    assert replaced.dynamics.rows is model.dynamics.rows
    assert list(replaced.rewards) == list(built.rewards)
    for name, reward in built.rewards.items():
        np.testing.assert_array_equal(replaced.rewards[name].per_pair, reward.per_pair)
        np.testing.assert_array_equal(replaced.rewards[name].per_entry, reward.per_entry)


def test_pairs_that_shared_a_row_can_earn_by_outcome():
    row = np.full(200, 1 / 200)
    model = bw.from_arrays(np.tile(row, (200, 4, 1)))
    assert model.dynamics.shared_row is not None
    R = RNG.random((200, 4, 200))
    replaced = model.with_rewards(R)
    np.testing.assert_allclose(replaced.reward().per_pair, R.mean(axis=2).ravel())
    np.testing.assert_array_equal(replaced.reward().of_outcomes(replaced.dynamics.rows), R.ravel())


def test_a_cost_keeps_its_name_and_the_caller_keeps_the_array(plant):
    doubled = 2 * plant.reward().per_pair
    replaced = plant.with_rewards(costs=doubled)
    doubled[:] = 0
    assert list(replaced.rewards) == list(plant.rewards)
    assert bw.solve(replaced, bw.Discounted(0.99)).values[0] == pytest.approx(2 * 15662.70964)


def test_a_cost_does_not_become_a_reward_unnoticed(plant):
    costs = plant.reward().per_pair
    for R in costs, {plant.reward_name(): costs}:
        with pytest.raises(bw.ModelError, match="costs="):
            plant.with_rewards(R)


def test_a_reward_that_is_not_finite_is_named_unless_it_is_never_earned():
    model, R = bw.from_arrays(P, **OPTIONS), np.zeros((3, 3))
    R[0, 1] = R[2, 0] = -np.inf
    assert not model.with_rewards(R).reward().per_pair.any()
    R[1, 2] = np.nan
    with pytest.raises(bw.ModelError, match="state 1, action 2 is nan"):
        model.with_rewards(R)


def test_a_model_that_changes_with_the_step_has_no_one_set_of_rewards_to_replace(plant):
    with pytest.raises(bw.ModelError, match="changes with the step"):
        bw.by_step([plant, plant.with_rewards(costs=1.0)]).with_rewards(costs=2.0)
