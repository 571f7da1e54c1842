"""What release 0.1.0 wrote opens, whole, in every later one. The files in `released` never change."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bellwright as bw
from bellwright.model import Labels

RELEASED = Path(__file__).with_name("released")
ANSWERS = json.loads((RELEASED / "answers.json").read_text())
OBJECTIVES = {
    "discounted.json": bw.Discounted(0.99),
    "horizon.json": bw.Horizon(50),
    "average.json": bw.Average(),
    "until.json": bw.Until("failed"),
}


@pytest.fixture(scope="module")
def saved():
    return bw.read(RELEASED / "plant.npz")


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".xlsx", ".umb", ".drn", ".tra"])
def test_a_model_has_its_labels_its_start_and_its_answers(suffix):
    model = bw.read(RELEASED / f"plant{suffix}")
    assert (model.states, model.actions) == (["new", "worn", "poor", "failed"], ["run", "repair", "replace"])
    assert model.rewards["cost"].is_cost
    assert model.start.tolist() == [1, 0, 0, 0]
    if suffix not in (".csv", ".xlsx"):
        assert model.notes == ("1 row was rescaled to sum to 1.",)
    for name, objective in OBJECTIVES.items():
        assert bw.solve(model, objective).start_value == pytest.approx(ANSWERS[name], rel=1e-6)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_solution_has_its_values_its_policy_and_its_q_values(saved, name):
    back, fresh = bw.read_solution(RELEASED / name, saved), bw.solve(saved, OBJECTIVES[name])
    assert (back.objective, back.start_value) == (OBJECTIVES[name], ANSWERS[name])
    assert back.policy == fresh.policy == bw.read_policy(RELEASED / name, saved)
    np.testing.assert_allclose(back.q_values.per_pair, fresh.q_values.per_pair, rtol=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_solution_is_refused_for_states_in_another_order(saved, name):
    with pytest.raises(bw.ModelError, match="other labels"):
        bw.read_solution(RELEASED / name, replace(saved, states=Labels(["new", "poor", "worn", "failed"])))


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_solution_is_refused_where_its_actions_name_other_pairs(saved, name):
    swapped = saved.pair_action.copy()
    swapped[1:3] = swapped[2:0:-1].copy()  # run and repair, when worn
    with pytest.raises(bw.ModelError, match="other action labels"):
        bw.read_solution(RELEASED / name, replace(saved, pair_action=swapped))


def test_the_checkpoint_resumes(saved, tmp_path):
    path = shutil.copy(RELEASED / "horizon.checkpoint", tmp_path)
    resumed = bw.solve(saved, bw.Horizon(50), checkpoint=path)
    assert resumed.rounds == 20
    assert resumed.start_value == pytest.approx(ANSWERS["horizon.json"], rel=1e-12)
    assert list(resumed.policy.steps) == list(bw.read_policy(RELEASED / "horizon.json", saved).steps)
