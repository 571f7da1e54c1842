import json

import numpy as np
import pandas as pd
import pytest

import bellwright as bw

BEST = {"new": "run", "worn": "repair", "poor": "repair", "failed": "replace"}
MIXED = BEST | {"worn": {"run": 0.25, "repair": 0.75}}
FORMATS = [".csv", ".tsv", ".xlsx", ".parquet", ".json"]


def saved(tmp_path, text, name="policy.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("decisions", [BEST, MIXED], ids=["deterministic", "random"])
def test_a_policy_reads_back_the_same(plant, tmp_path, suffix, decisions):
    policy = bw.Policy.of(plant, decisions)
    bw.write_policy(policy, tmp_path / f"p{suffix}")
    assert bw.read_policy(tmp_path / f"p{suffix}", plant) == policy


@pytest.mark.parametrize("suffix", FORMATS)
def test_labels_of_any_type_are_found_again_by_their_spelling(tmp_path, suffix):
    P = np.full((2, 4, 4), 0.25)
    model = bw.from_arrays(P, states=[(0, 1), "=x", 7, "end"], actions=[-1, "+1"], terminal=["end"])
    bw.write_policy(bw.Policy.of(model, [-1, "+1", -1, None]), tmp_path / f"p{suffix}")
    assert dict(bw.read_policy(tmp_path / f"p{suffix}", model)) == {(0, 1): -1, "=x": "+1", 7: -1, "end": None}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_schedule_keeps_every_step(plant, tmp_path, suffix):
    schedule = bw.solve(plant, bw.Horizon(30)).policy
    bw.write_policy(schedule, tmp_path / f"p{suffix}")
    steps = bw.read_policy(tmp_path / f"p{suffix}", plant).steps
    assert steps[0] != steps[29]
    assert list(map(dict, steps)) == list(map(dict, schedule.steps))


def test_a_schedule_is_saved_only_where_it_changes(plant, tmp_path):
    schedule = bw.solve(plant, bw.Horizon(30)).policy
    bw.write_policy(schedule, tmp_path / "p.csv")
    steps = [dict(schedule.at(step)) for step in range(30)]
    changes = [[t, s, a] for t in range(30) for s, a in steps[t].items() if t == 0 or steps[t - 1][s] != a]
    assert pd.read_csv(tmp_path / "p.csv").values.tolist()[: len(changes)] == changes


def test_two_policies_side_by_side_are_refused(plant, tmp_path):
    with pytest.raises(bw.ModelError, match="both 'action' and 'best action' hold a policy"):
        bw.read_policy(saved(tmp_path, "state,action,best action\nworn,run,repair\npoor,run,repair\n"), plant)


def test_a_long_random_schedule_keeps_what_its_steps_do_not_list(plant, tmp_path):
    text = "step,state,action,p\n0,worn,repair,1\n0,poor,repair,1\n5,worn,run,0.25\n5,worn,repair,0.75\n"
    text += "999999999,new,run,1\n"
    bw.write_policy(bw.read_policy(saved(tmp_path, text), plant), tmp_path / "again.csv")
    steps = bw.read_policy(tmp_path / "again.csv", plant).steps
    assert (len(steps), steps[4], steps[5], steps[-1]) == (10**9, BEST, *[bw.Policy.of(plant, MIXED)] * 2)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("states", [range(3), [2, 0, 1], ["1", "0", "2"], ["'7", "7", " 7"], [(0, 1), (1, 0), (1, 1)]])
def test_a_large_file_of_a_policy_is_read_in_any_order(tmp_path, monkeypatch, suffix, states):
    monkeypatch.setattr("bellwright.tables.text.LARGE_FILE", 0)
    monkeypatch.setattr("bellwright.tables.text.PYTHON_ROWS", 1)
    model, other = (bw.from_arrays(np.full((4, 3, 3), 1 / 3), states=order) for order in (states, states[::-1]))
    bw.write_policy(policy := bw.Policy.of(model, [3, 1, 2]), tmp_path / f"p{suffix}")
    assert [dict(bw.read_policy(tmp_path / f"p{suffix}", each)) for each in (model, other)] == [dict(policy)] * 2


@pytest.mark.parametrize(
    ("text", "decisions"),
    [
        ("Our rule\n\n State ;Decision\nworn; repair\npoor;repair\n", BEST),
        ("state,action,n\nworn,repair,3\npoor,repair,4\nTotal,,7\n", BEST),
        ("condition,policy\nworn,repair\npoor,repair\nworn,repair\n", BEST),
        ("state,action,p\nworn,run,25%\nworn,repair,3/4\npoor,repair,1\n", MIXED),
        ("state,action,percent\nworn,run,25\nworn,repair,75\npoor,repair,100\n", MIXED),
        (";run;repair;replace\nnew;1;;\nworn;0,25;0,75;\npoor;;1;\nfailed;;;1\n", MIXED),
    ],
)
def test_a_typed_policy_is_understood(plant, tmp_path, text, decisions):
    assert bw.read_policy(saved(tmp_path, text), plant) == bw.Policy.of(plant, decisions)


def test_json_and_frames_may_hold_a_policy(plant, tmp_path):
    assert bw.read_policy(saved(tmp_path, json.dumps(MIXED), "p.json"), plant) == bw.Policy.of(plant, MIXED)
    assert bw.read_policy(pd.DataFrame({"state": list(BEST), "action": list(BEST.values())}), plant) == BEST


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\nworn,repiar\n", "policy.csv, line 2: the model has no action 'repiar'. Did you mean 'repair'"),
        ("state,action\nwron,repair\n", "line 2: the model has no state 'wron'. Did you mean 'worn'"),
        ("state,action\nworn,run\npoor,run\nworn,repair\n", "lines 2, 4: state 'worn' has two actions"),
        ("state,action\nworn,run\n", "policy.csv: the policy has no action for state 'poor'"),
        ("state,action\nworn,replace\npoor,run\n", "'replace' in state 'worn', which offers only"),
        ("state,value\nworn,3\n", "needs the columns state and action"),
        ("step,state,action\n1,worn,run\n", "count from 0"),
    ],
)
def test_a_faulty_policy_is_refused_by_name(plant, tmp_path, text, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.read_policy(saved(tmp_path, text), plant)


@pytest.mark.parametrize("objective", [bw.Discounted(0.99), bw.Horizon(5, 0.9, [0, 1, 2, 3.0])], ids=str)
def test_a_solution_reads_back_to_the_last_bit(plant, tmp_path, objective):
    solution = bw.solve(plant, objective)
    bw.write_solution(solution, tmp_path / "s.json")
    back = bw.read_solution(tmp_path / "s.json", plant)
    pd.testing.assert_frame_equal(back.table(), solution.table(), check_exact=True)
    assert (back.objective, back.policy_loss, back.method) == (objective, solution.policy_loss, solution.method)
    assert bw.read_policy(tmp_path / "s.json", plant) == solution.policy


def test_infinite_values_and_targets_are_saved_as_valid_json(plant, tmp_path):
    values = np.array([np.inf, 1, -np.inf, 0])
    fields = {"values": values, "lower": values, "upper": values, "method": "typed", "rounds": 0, "loss": np.inf}
    solution = bw.Solution(model=plant, objective=bw.Until(["failed"]), policy=bw.Policy.of(plant, BEST), **fields)
    bw.write_solution(solution, tmp_path / "s.json")
    json.loads((tmp_path / "s.json").read_text(), parse_constant=pytest.fail)
    back = bw.read_solution(tmp_path / "s.json", plant)
    assert back.values.tolist() == values.tolist()
    assert back.objective.target.tolist() == [False, False, False, True]


def test_a_solution_is_refused_for_another_model(plant, cases, tmp_path):
    bw.write_solution(bw.solve(plant, bw.Discounted(0.9)), tmp_path / "s.json")
    dearer = bw.read(saved(tmp_path, (cases / "maintenance.csv").read_text().replace("4000", "4001")))
    with pytest.raises(bw.ModelError, match="another model"):
        bw.read_solution(tmp_path / "s.json", dearer)


def test_the_table_of_a_solution_holds_its_policy(plant, tmp_path):
    bw.write_solution(bw.solve(plant, bw.Discounted(0.99)), tmp_path / "s.xlsx")
    assert bw.read_policy(tmp_path / "s.xlsx", plant) == BEST
    assert pd.read_excel(tmp_path / "s.xlsx")["value"][0] == pytest.approx(15662.70964)


def test_the_table_of_a_solution_keeps_a_random_policy_and_does_not_pass_for_a_schedule(plant, tmp_path):
    bw.write_solution(bw.evaluate(plant, bw.Discounted(0.9), MIXED), tmp_path / "random.csv")
    assert bw.read_policy(tmp_path / "random.csv", plant) == bw.Policy.of(plant, MIXED)
    bw.write_solution(bw.solve(plant, bw.Horizon(5)), tmp_path / "steps.csv")
    with pytest.raises(bw.ModelError, match="covers 1 step"):
        bw.evaluate(plant, bw.Horizon(5), bw.read_policy(tmp_path / "steps.csv", plant))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("places", [[0, 1, 2], ["Ayr", "Bath", "Cork"], ["a", "p", "s"]])
def test_a_row_full_of_actions_is_not_taken_for_the_header(tmp_path, suffix, places):
    tour = bw.from_function(places, places, lambda _, to: [(1, to, places.index(to))])
    bw.write_solution(bw.solve(tour, bw.Discounted(0.9)), path := tmp_path / f"best{suffix}")
    assert dict(bw.read_policy(path, tour)) == dict.fromkeys(places, places[-1])


@pytest.mark.parametrize("step", [1, -1], ids=["states first", "actions first"])
def test_two_columns_of_states_and_actions_may_have_any_headings(plant, tmp_path, step):
    rows = [("Condition", "Treatment"), ("worn", "run"), ("poor", "repair"), ("failed", "replace")]
    policy = bw.read_policy(saved(tmp_path, "\n".join(",".join(row[::step]) for row in rows)), plant)
    assert [policy[state] for state, _ in rows[1:]] == ["run", "repair", "replace"]


def test_a_column_of_numbers_under_another_heading_is_not_taken_for_actions(tmp_path):
    with pytest.raises(bw.ModelError, match="needs the columns state and action"):
        bw.read_policy(saved(tmp_path, "site,visits\n5,0\n6,1\n7,1\n"), bw.examples.garnet(8, 2))


def test_the_worksheet_that_lists_actions_is_chosen_over_one_of_costs(plant, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    costs = [("State", "run", "repair", "replace"), ("worn", 1, 2, "n/a"), ("poor", 3, 4, 5), ("failed", "n/a", 6, 7)]
    practice = [("Condition", "Treatment"), ("worn", "run"), ("poor", "repair"), ("failed", "replace")]
    for sheet, rows in ((book.active, costs), (book.create_sheet("Current practice"), practice)):
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "plant.xlsx")
    assert bw.read_policy(tmp_path / "plant.xlsx", plant)["poor"] == "repair"
