import json
from dataclasses import replace

import numpy as np
import pytest

import bellwright as bw
from bellwright.formats import json_text
from bellwright.model import Labels

OBJECTIVES = [
    bw.Discounted(0.9, reward={"cost": 2, "wear": -0.5}),
    bw.Horizon(4, reward=1),
    bw.Average(reward="cost"),
    bw.Until("failed", reward="cost"),
    bw.Reach("failed", avoid="poor"),
    bw.Reach("poor", within=3),
]


@pytest.fixture
def plant(cases):
    table = pytest.importorskip("pandas").read_csv(cases / "maintenance.csv")
    return bw.from_table(table.assign(**{"reward:wear": np.arange(len(table)) % 3}))


@pytest.mark.parametrize("are_long", [False, True], ids=["short arrays", "long arrays"])
@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_a_solution_keeps_its_objective_its_bounds_and_its_q_values(plant, tmp_path, monkeypatch, objective, are_long):
    if are_long:
        monkeypatch.setattr(json_text, "ARROW_NUMBERS", 0)
    bw.write_solution(solution := bw.solve(plant, objective), path := tmp_path / "s.json")
    back = bw.read_solution(path, plant)
    assert back.objective == objective
    for name in ("values", "lower", "upper", "bias"):
        np.testing.assert_array_equal(getattr(back, name), getattr(solution, name))
    np.testing.assert_array_equal(back.q_values.per_pair, solution.q_values.per_pair)
    np.testing.assert_array_equal(back.q_values.error, solution.q_values.error)


def test_a_solution_that_another_program_laid_out_again_still_reads(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(json_text, "ARROW_NUMBERS", 0)
    bw.write_solution(solution := bw.solve(plant, OBJECTIVES[0]), path := tmp_path / "s.json")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    assert bw.read_solution(path, plant).values.tolist() == solution.values.tolist()


def shop(*actions, state="open"):
    return replace(bw.from_pairs([[1], [1]], [1, 0], [0, 0], actions), states=Labels([state]))


@pytest.mark.parametrize("other", [shop("hold", "sell"), shop("sell", "wait"), shop("sell", "hold", state="shut")])
def test_a_solution_is_refused_for_a_model_with_other_labels(tmp_path, other):
    bw.write_solution(bw.solve(shop("sell", "hold"), bw.Discounted(0.9)), path := tmp_path / "s.json")
    with pytest.raises(bw.ModelError, match="another model, whose states or actions have other labels"):
        bw.read_solution(path, other)


@pytest.mark.parametrize("change", ["name", "kind"])
def test_a_solution_is_refused_where_its_reward_means_something_else(plant, tmp_path, change):
    bw.write_solution(bw.solve(plant, bw.Discounted(0.9, reward="cost")), path := tmp_path / "s.json")
    cost, wear = plant.rewards["cost"], plant.rewards["wear"]
    rewards = {"wear": cost, "cost": wear} if change == "name" else {"cost": replace(cost, is_cost=False), "wear": wear}
    with pytest.raises(bw.ModelError, match="another model"):
        bw.read_solution(path, replace(plant, rewards=rewards))


@pytest.mark.parametrize("suffix", [".npz", ".umb"])
@pytest.mark.parametrize("state", [(np.int64(1), "a"), frozenset("abcdef"), 7], ids=["tuple", "set", "number"])
def test_a_solution_fits_its_model_after_both_have_been_saved(tmp_path, suffix, state):
    bw.write(model := shop("sell", "hold", state=state), path := tmp_path / f"shop{suffix}")
    solution = bw.evaluate(model, bw.Discounted(0.9), bw.Policy(model, np.array([0], np.int32)))
    bw.write_solution(solution, tmp_path / "s.json")
    assert bw.read_solution(tmp_path / "s.json", bw.read(path)).values[0] == pytest.approx(10)


@pytest.mark.parametrize(
    "solve",
    [
        lambda model: bw.worst_case(model, bw.Discounted(0.9, reward="cost"), radius=0.05),
        lambda model: bw.best_case(model, bw.Horizon(5, reward="cost"), radius=0.05),
        lambda model: bw.solve_constrained(model.starting_at("new"), bw.Discounted(0.9), at_most={"wear": 100}),
    ],
    ids=["worst", "best", "budget"],
)
def test_a_variant_of_a_solve_never_comes_back_as_the_plain_one(plant, tmp_path, solve):
    bw.write_solution(solution := solve(plant), path := tmp_path / "s.json")
    with pytest.raises(bw.ModelError, match="worst case, a best case or a solution within budgets"):
        bw.read_solution(path, plant)
    assert bw.read_policy(path, plant).actions.tolist() == solution.policy.actions.tolist()


def test_the_values_of_a_given_policy_are_saved_even_where_no_policy_is_best(tmp_path):
    model = bw.from_pairs(np.eye(2)[[0, 1, 1]], None, [0, 0, 1], ["loop", "go", "go"], costs=[-1, 2, 0])
    bw.write_solution(bw.evaluate(model, bw.Until(1), {0: "go"}), path := tmp_path / "s.json")
    back = bw.read_solution(path, model)
    assert (back.values[0], back.policy_loss) == (pytest.approx(2), np.inf)
