import sys

import bellwright as bw


def test_a_model_is_compared_with_the_given_policy(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    units = "--units", "cost=$,time=week"
    result = run("report", "maintenance", "--discount", 0.99, "--start", "new", "--policy", "worn=run,poor=run", *units)
    assert (result.code, result.out) == (0, "")
    assert "gives $40,634," in (tmp_path / "report.html").read_text("utf-8")


def test_a_table_without_probabilities_is_a_log(run, tmp_path):
    model, path, out = bw.examples.maintenance().starting_at("new"), tmp_path / "log.csv", tmp_path / "log.html"
    log = bw.simulate(model, bw.Policy.uniform(model), episodes=30, steps=10, seed=0)
    log.table().rename(columns={"state": "wear"}).to_csv(path, index=False)
    result = run("report", path, "--state-column", "wear", "--discount", 0.9, "--out", out)
    assert result.code == 0
    assert "read as a log" in result.err
    assert "A log of 30 episodes, 300 steps, 4 states." in out.read_text("utf-8")


def test_a_report_without_matplotlib_names_the_extra(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = run("report", "forest", "--discount", 0.9, "--out", tmp_path / "report.html")
    assert result.code == 2
    assert "[plot]" in result.err


def test_a_unit_without_a_name_is_refused(run, tmp_path):
    result = run("report", "forest", "--discount", 0.9, "--units", "$", "--out", tmp_path / "report.html")
    assert result.code == 2
    assert "--units takes NAME=UNIT" in result.err
