import pandas as pd
import pytest

# Each is expected to stay ill for 2 and 4 steps.
ARMS = {"wait": ([20, 20], 10), "treat": ([30, 10], 40)}
COMMON = ["--terminal", "dead", "--start", "ill", "--total"]


def frame(counts, cost):
    return pd.DataFrame({"from": ["ill"], "ill": counts[0], "dead": counts[1], "cost": cost, "sd": 2, "QALYs": 0.5})


@pytest.fixture(params=["files", "worksheets", "named worksheets", "actions"])
def strategies(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {name: frame(*arm) for name, arm in ARMS.items()}
    if request.param == "files":
        for name, table in frames.items():
            table.to_csv(f"{name}.csv", index=False)
        return [f"{name}.csv" for name in frames]
    if request.param == "actions":
        pd.concat(table.assign(action=name) for name, table in frames.items()).to_csv("both.csv", index=False)
        return ["both.csv"]
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter("book.xlsx") as book:
        for name, table in frames.items():
            table.to_excel(book, sheet_name=name, index=False)
    return ["book.xlsx"] if request.param == "worksheets" else [f"book.xlsx:{name}" for name in frames]


def test_strategies_come_from_files_worksheets_or_actions(run, strategies):
    result = run("cost-effectiveness", *strategies, *COMMON, "--out", "out.csv")
    assert result.code == 0, result.err
    table = pd.read_csv("out.csv")
    assert list(table.strategy) == ["wait", "treat"]
    assert table.icer[1] == pytest.approx(140)
    fields = run("sensitivity", *strategies, *COMMON, "--threshold", 10_000, "--draws", 30, "--json").json
    assert fields.keys() >= {"switches", "acceptability", "evpi", "tornado"}


def test_effects_may_have_their_own_discount(run, tmp_path):
    frame([20, 20], 10).to_csv(tmp_path / "one.csv", index=False)
    options = [*COMMON[:-1], "--discount", 0.5, "--effect-discount", 1, "--effect", 1, "--out", tmp_path / "out.csv"]
    assert run("cost-effectiveness", tmp_path / "one.csv", *options).code == 0
    assert list(pd.read_csv(tmp_path / "out.csv").loc[0, ["cost", "effect"]]) == pytest.approx([10 / 0.75, 2])


def test_a_function_takes_distributions_or_a_table_of_draws(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.py").write_text(
        "import bellwright as bw\nfrom scipy import stats\nLAWS = {'x': stats.uniform(5, 1)}\n"
        "def build(x, times=1):\n    return bw.from_arrays([[1.0]], [times * x])\n"
    )
    (tmp_path / "draws.csv").write_text("x\n5.25\n5.5\n5.75\n")
    for parameters in ("study.py:LAWS", "draws.csv"):
        options = ["--set", "times=2", "--start", 0, "--horizon", 1, "--draws", 3, "--out", "out.csv"]
        result = run("sensitivity", "study.py:build", "--parameters", parameters, *options)
        assert result.code == 0, result.err
        assert pd.read_csv("out.csv").value.between(10, 12).all()


def test_a_log_gets_an_interval_and_a_page(run, tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "log.csv").write_text("episode,state\n" + "".join(f"{i},ill\n{i},ill\n{i},dead\n" for i in range(20)))
    options = ["--log", "--until", "dead", "--reward", 1, "--draws", 50, "--report", tmp_path / "page.html"]
    result = run("sensitivity", tmp_path / "log.csv", *options)
    assert "95% interval" in result.out, result.err
    assert "Dirichlet" in (tmp_path / "page.html").read_text(encoding="utf-8")
