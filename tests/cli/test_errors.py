import shutil
import sys

import pytest

FAULTY = "state,action,next_state,probability,cost\na,go,a,0.5,1\nb,go,a,0.2,1\nc,go,a,1,1\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve missing.csv --discount 0.9", "missing.csv: there is no such file"),
        ("solve maintenence --discount 0.9", "Did you mean maintenance?"),
        ("solve m.csv", "give an objective"),
        ("solve m.csv --discount 99", "from 0 to 1"),
        ("solve m.csv --discount nan", "from 0 to 1"),
        ("solve m.csv --discount 0.9 --average", "different objectives"),
        ("solve m.csv --horizon -1", "0 or more"),
        ("solve m.csv --total --within 3", "--within goes with --reach"),
        ("solve m.csv --reach faild", "Did you mean 'failed'?"),
        ("solve m.csv --discount 0.9 --start old", "--start: there is no state 'old'"),
        ("solve m.csv --discount 0.9 --reward profit", "with --reward."),
        ("solve m.csv --discount 0.9 --method guess", "policy_iteration"),
        ("solve m.csv --discount 0.9 --tol 0", "above 0"),
        ("solve m.csv --discount 0.9 --set n=3", "is a file"),
        ("solve forest --discount 0.9 --set ages", "NAME=VALUE"),
        ("solve forest --discount 0.9 --set ages=old", "ages must be a whole number"),
        ("solve forest --discount 0.9 --normalize", "normalize"),
        ("solve m.csv --discount 0.9 --out result.pdf", ".parquet"),
        ("solve m.csv --discount 0.9 --out nowhere/result.csv", "no folder"),
        ("evaluate m.csv --discount 0.9", "--policy"),
        ("evaluate m.csv --discount 0.9 --policy none.csv", "none.csv"),
        ("evaluate m.csv --discount 0.9 --policy worn=run", "poor"),
        ("evaluate m.csv --discount 0.9 --policy worn=run,worn=repair", "more than once"),
        ("evaluate m.csv --discount 0.9 --policy worn=run,poor", "STATE=ACTION"),
    ],
)
def test_bad_input_gives_one_message_and_exit_code_2(run, cases, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(cases / "maintenance.csv", "m.csv")
    result = run(*line.split())
    assert (result.code, result.out, sum(line.startswith("Error: ") for line in result.err.splitlines())) == (2, "", 1)
    assert cause in result.err


def test_out_never_replaces_an_input(run, cases, tmp_path):
    model = shutil.copy(cases / "maintenance.csv", tmp_path)
    (tmp_path / "link.csv").symlink_to(model)
    assert run("solve", model, "--discount", 0.9, "--out", tmp_path / "link.csv").code == 2
    assert (tmp_path / "maintenance.csv").read_bytes() == (cases / "maintenance.csv").read_bytes()


def test_a_result_that_cannot_be_written_is_still_printed(run, tmp_path, monkeypatch):
    monkeypatch.setattr("bellwright.tables.writing.EXCEL_ROWS", 2)
    result = run("solve", "maintenance", "--discount", 0.9, "--out", tmp_path / "best.xlsx")
    assert result.code == 2
    assert "Write CSV or Parquet" in result.err
    assert "1401.15" in result.out


def test_check_lists_every_problem_and_solve_the_first(run, tmp_path):
    (path := tmp_path / "faulty.csv").write_text(FAULTY)
    checked, solved = run("check", path), run("solve", path, "--discount", 0.9)
    assert (checked.code, solved.code) == (2, 2)
    assert all(part in checked.err for part in ("2 problems", "line 2", "line 3"))
    assert "bellwright check" in solved.err
    assert "line 3" not in solved.err
    assert len(run("check", path, "--json").json["problems"]) == 2
    assert run("check", path, "--normalize").code == 0


def test_check_describes_a_sound_model(run, cases):
    assert "new, worn, poor, failed" in run("check", cases / "maintenance.csv").out
    answer = run("check", cases / "maintenance.csv", "--json").json
    assert (answer["valid"], answer["n_states"], answer["n_pairs"]) == (True, 4, 7)


def test_an_interest_rate_given_as_the_discount_is_pointed_out(run):
    assert "--discount 0.952381" in run("solve", "forest", "--discount", "0.05").err
    assert "interest" not in run("solve", "forest", "--discount", "0.5").err
    refused = run("solve", "forest", "--discount", "5%")
    assert (refused.code, "0.9524" in refused.err) == (2, True)


def test_a_missing_excel_writer_is_named_before_the_work(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    result = run("solve", "forest", "--discount", 0.9, "--out", tmp_path / "best.xlsx")
    assert (result.code, result.out) == (2, "")
    assert '[excel]"' in result.err


@pytest.mark.parametrize("command", [[], ["solve"], ["recommend"]])
def test_help_shows_no_value_beside_a_flag(run, command):
    text = run(*command, "--help").out
    assert "Usage" in text
    assert "bool" not in text.lower()


def test_check_is_offered_only_for_the_faults_of_a_model(run, tmp_path):
    (tmp_path / "m.csv").write_text(FAULTY)
    assert "(1 more: `bellwright check` lists them.)" in run("solve", tmp_path / "m.csv", "--total").err
    assert run("evaluate", "maintenance", "--total", "--policy", "new=run").err.endswith("(1 more.)\n")


def test_a_fault_in_a_script_is_worded_for_the_script(run, tmp_path):
    (script := tmp_path / "shop.py").write_text(
        "import bellwright as bw\n"
        "def short(): return bw.from_function(0, [7], lambda s, a: [(0.9, 0, 1)])\n"
        "def broken(): return bw.from_function(0, [7], lambda s, a: [(1, 0, 1 / s)])\n"
    )
    assert "pass normalize=True to" in run("solve", f"{script}:short", "--average").err
    broken = run("solve", f"{script}:broken", "--average").err
    assert "line 3: ZeroDivisionError" in broken
    assert "(0, 7)" in broken


def test_messages_about_a_script_name_its_own_function_and_way_out(run, tmp_path):
    (script := tmp_path / "stock.py").write_text(
        "import bellwright as bw\ndef build(ages=3): return bw.examples.forest(ages)\ndef step(stock, order): ...\n"
    )
    assert "stock.py:build" in run("solve", script, "--average").err
    assert "normalize=True where its code" in run("solve", f"{script}:build", "--average", "--normalize").err


def test_a_doubtful_date_is_one_problem_with_both_ways_out(run, tmp_path):
    rows = "".join(f"{customer},01/0{month}/2024,a\n" for customer in range(3) for month in (2, 3))
    (log := tmp_path / "log.csv").write_text(f"customer,date,state\n{rows}")
    assert run("fit", log).err.endswith("Say which with --day-first or --month-first.\n")
