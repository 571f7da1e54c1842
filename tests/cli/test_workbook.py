"""One workbook that holds a model, the present practice and how many machines are in each state."""

import openpyxl
import pytest

import bellwright as bw

SHEETS = {
    "Moves": [
        ["state", "action", "next_state", "probability", "cost"],
        ["good", "run", "good", 1, 10],
        ["worn", "run", "worn", 1, 100],
        ["worn", "repair at the main depot", "good", 1, 50],
    ],
    "Today": [["Condition", "Treatment"], ["good", "run"], ["worn", "run"]],
    "Fleet": [["Condition", "Machines"], ["worn", 10], ["good", 30], ["Total", 40]],
}
HALVING = ("--discount", 0.5)  # good costs 20; worn costs 60 if repaired and 200 if not


@pytest.fixture
def book(tmp_path):
    workbook = openpyxl.Workbook()
    for name, rows in SHEETS.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path := tmp_path / "plant 2.xlsx")
    return path


def test_a_sheet_that_may_hold_costs_is_refused_until_it_is_skipped(run, book):
    assert "--ignore" in run("solve", book, *HALVING).err
    for option in ("--ignore", "--skip-sheet"):
        assert run("solve", book, *HALVING, option, "fleet", "--json").json["values"] == pytest.approx([20, 60])
    with pytest.raises(bw.ModelError, match="there is no sheet 'Flet'"):
        bw.read(book, skip_sheet="Flet")


def test_the_policy_and_the_start_come_from_sheets(run, book):
    result = run("compare", book, *HALVING, "--policy", f"{book}:Today", "--start", f"{book}:Fleet", "--json").json
    assert result["best"]["value"] == pytest.approx(0.75 * 20 + 0.25 * 60)
    assert result["policies"]["Today"]["gap"] == pytest.approx(0.25 * 140)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nwe,3\nworn,1\n", "line 1: the model has no state 'nwe'"),
        ("state,2024,2025\nnew,3,4\n", "a column of states, and one of how many"),
        ("state,n\nnew,3\nwron,1\n", "line 3: the model has no state 'wron'"),
        ("state,n\nnew,3\nworn,-1\n", "line 3: the 'n' is negative"),
        ("state,n\nnew,0\n", "cannot sum to 0"),
    ],
)
def test_a_faulty_start_is_refused_by_its_cause(run, tmp_path, text, message):
    (start := tmp_path / "start.csv").write_text(text)
    result = run("solve", "maintenance", *HALVING, "--start", start)
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize("text", ["new,3\nworn,1\n", "Fleet\nstate,depot,2024\nnew,north,3\nworn,south,1\nTotal,,4\n"])
def test_a_start_needs_no_header_and_may_have_remarks(run, tmp_path, text):
    (start := tmp_path / "start.csv").write_text(text)
    result = run("solve", "maintenance", *HALVING, "--start", start, "--json").json
    assert result["start_value"] == pytest.approx(0.75 * result["values"][0] + 0.25 * result["values"][1])


def test_a_workbook_that_is_named_with_a_sheet_is_not_written_over(run, book):
    assert "is an input" in run("compare", "maintenance", *HALVING, "--policy", f"{book}:Today", "--out", book).err


def test_the_columns_of_a_saved_result_fit_their_labels(run, book, tmp_path):
    run("solve", book, *HALVING, "--skip-sheet", "Fleet", "--out", out := tmp_path / "best.xlsx")
    assert openpyxl.load_workbook(out).active.column_dimensions["B"].width > len("repair at the main depot")


def test_what_is_left_out_of_a_policy_and_a_start_is_named(run, tmp_path):
    model, policy, start = (tmp_path / f"{name}.csv" for name in ("model", "policy", "start"))
    model.write_text("state,action,to,p,cost\na,stay,a,1,1\na,go,b,1,2\nb,go,a,1,3\n")
    policy.write_text("state,action,since\na,stay,2020\nb,go,2021\n")
    start.write_text("state,km,district\na,3,north\nb,1,south\nTotal,4,\n")
    result = run("compare", model, "--discount", 0.9, "--policy", policy, "--start", start)
    said = " ".join(result.err.split())
    assert "Not read: the column 'since' of policy.csv." in said
    assert "Not read: the column 'district' and line 4 of start.csv." in said
