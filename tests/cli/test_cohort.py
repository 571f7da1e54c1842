import pandas as pd
import pytest


def test_a_cohort_is_written_as_a_sheet(run, cases, tmp_path):
    (tmp_path / "start.csv").write_text("state,people\nwell,1000\n")
    options = "--start", tmp_path / "start.csv", "--discount", "cost=0.5", "--counting", "end"
    result = run("cohort", cases / "ages.csv", *options, "--out", tmp_path / "trace.csv")
    sheet = pd.read_csv(tmp_path / "trace.csv")
    assert list(sheet) == ["step", "age", "well", "ill", "dead", "cost", "total cost"]
    assert sheet["ill"].tolist() == pytest.approx([0, 200, 240])
    first, second = 700 * 100 + 200 * 900, 420 * 100 + 240 * 1000
    assert sheet["total cost"].tolist() == pytest.approx([0, first / 2, first / 2 + second / 4])
    assert [*map(float, result.out.split("\n")[2].split())] == [1, 61, 700, 200, 100, 270_000, 125_000]


def test_a_cohorts_json_has_its_bounds(run, maintenance):
    fields = run("cohort", maintenance, "--steps", 3, "--policy", "uniform", "--start", "new", "--json").json
    assert [sum(row) for row in fields["shares"]["values"]] == pytest.approx([1] * 4)
    total = fields["totals"]["cost"]
    assert total["lower"][3] < total["values"][3] < total["upper"][3]


def test_a_model_without_steps_needs_their_number(run, maintenance):
    assert "--steps 20" in run("cohort", maintenance, "--policy", "uniform").err


def test_the_other_commands_take_a_table_with_ages_or_say_why_not(run, cases):
    ages = cases / "ages.csv"
    solved = run("solve", ages, "--horizon", 2, "--counting", "trapezoid", "--start", "well", "--json").json
    assert solved["values"][0] == pytest.approx((100 + 250) / 2 + (270 + 282) / 2)
    assert "steps" in run("check", ages).out
    assert run("simulate", ages, "--steps", 1, "--first-step", 61).code == 0
    for command in ("solve", "--discount", 0.9), ("analyze",):
        assert "changes with the step" in run(command[0], ages, *command[1:]).err
