import pandas as pd
import pytest

from bellwright.chains import balance
from bellwright.linear.elimination import classes


@pytest.fixture
def split(tmp_path):
    path = tmp_path / "split.csv"
    path.write_text("state,next_state,probability\na,b,0.25\na,c,0.75\nb,b,1\nc,d,1\nd,c,1\n")
    return path


def test_the_text_names_the_classes_and_where_the_chain_ends(run, split):
    result = run("analyze", split, "--start", "a")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[0] == "4 states in 3 classes: 2 recurrent and 1 transient."
    assert "2 recurrent 2 2 c, d" in lines
    assert "c 2 0.500000 2.00000 0.375000" in lines
    assert "a 1.00000 1.00000 0.250000 0.750000" in lines


def test_json_has_every_result_with_its_bounds(run, split):
    fields = run("analyze", split, "--start", "a", "--steps", 2, "--json").json
    assert fields["classes"]["period"] == [0, 1, 2]
    assert fields["long_run"]["values"] == [0, 0.25, 0.375, 0.375]
    assert fields["after_2"]["values"] == [0, 0.25, 0, 0.75]
    assert fields["to c"]["lower"][0] < 0.75 < fields["to c"]["upper"][0]
    assert fields["ends"]["states"] == ["b", "c"]


def test_the_saved_table_has_a_row_for_each_state(run, split, tmp_path):
    assert run("analyze", split, "--out", tmp_path / "out.csv").code == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["stationary"].tolist() == [0, 1, 0.5, 0.5]
    assert table["to b"].tolist() == [0.25, 1, 0, 0]


def test_a_decision_process_is_analysed_under_a_policy(run):
    refused = run("analyze", "forest")
    assert refused.code == 2
    assert "--policy" in refused.err
    shares = run("analyze", "forest", "--policy", "uniform", "--json").json["stationary"]["values"]
    assert shares == pytest.approx([0.55, 0.55 * 0.45, 0.45**2])


def test_steps_need_a_start(run, split):
    result = run("analyze", split, "--steps", 3)
    assert result.code == 2
    assert "--start" in result.err


def test_a_part_that_cannot_be_bounded_is_flagged_and_the_rest_is_printed(run, split, monkeypatch):
    monkeypatch.setattr(classes, "SMALL_CLASS", 1)
    monkeypatch.setattr(balance, "_attempts", lambda *args: [])
    result = run("analyze", split)
    assert result.code == 3
    assert "cannot be bounded" in result.err
    assert "0 to 1" in result.out
    assert "0.750000" in result.out


def test_too_many_steps_leave_the_other_results_standing(run, tmp_path):
    path = tmp_path / "sticky.csv"
    path.write_text("state,next_state,probability\na,a,1\na,b,1e-18\nb,b,1\nb,a,2e-18\n")
    result = run("analyze", path, "--start", "a", "--steps", 10**18)
    assert result.code == 3
    assert "has not settled" in result.err
    assert "0.666667" in result.out
