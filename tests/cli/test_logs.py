import pandas as pd
import pytest


@pytest.fixture
def log(run, cases, tmp_path):
    path = tmp_path / "log.csv"
    options = "--policy uniform --start new --episodes 300 --steps 30 --seed 1 --out"
    assert run("simulate", cases / "maintenance.csv", *options.split(), path).code == 0
    return path


@pytest.fixture
def remembering(tmp_path):
    (path := tmp_path / "paths.csv").write_text("route,n\nx > m > x,20\ny > m > y,20\n")
    return path, "--path-column", "route", "--weight-column", "n"


def test_a_simulation_is_printed_as_columns_and_repeats_with_its_seed(run, cases):
    command = "simulate", cases / "maintenance.csv", "--steps", 3, "--seed", 0, "--json"
    assert "or uniform" in run(*command).err
    first, second = (run(*command, "--policy", "uniform").json for _ in range(2))
    assert first == second
    assert first["step"] == [0, 1, 2, 3]


def test_a_recommended_policy_is_saved_and_saves_what_it_promised(run, cases, log, tmp_path):
    found = run("recommend", log, "--discount", 0.95, "--json", "--out", tmp_path / "policy.csv").json
    costs = [
        run("evaluate", cases / "maintenance.csv", "--discount", 0.95, "--policy", policy, "--json").json["values"][0]
        for policy in ("uniform", tmp_path / "policy.csv")
    ]
    assert 0 < found["gain_lower"] < costs[0] - costs[1]
    again = run("recommend", log, "--discount", 0.95, "--baseline", tmp_path / "policy.csv")
    assert "Not enough data: keep the present policy" in again.out
    assert "nothing unlogged" in again.out


def test_columns_may_have_any_names(run, log):
    expected = run("recommend", log, "--discount", 0.9).out
    pd.read_csv(log).set_axis(["who", "when", "wear", "done to it", "paid"], axis=1).to_csv(log, sep=";", index=False)
    names = (
        "--episode-column",
        "who",
        "--time-column",
        "when",
        "--state-column",
        "wear",
        "--action-column",
        "done to it",
        "--reward-column",
        "paid",
    )
    assert run("recommend", log, "--discount", 0.9, *names, "--minimize").out == expected


def test_solving_a_fitted_table_says_that_its_bounds_are_not_statistical(run, log, tmp_path):
    assert "The logged policy" in run("fit", log, "--out", tmp_path / "model.csv").out
    assert "numerical, not statistical" in run("solve", tmp_path / "model.csv", "--discount", 0.9).err


def test_a_fitted_table_keeps_terminal_states_and_does_not_pass_off_unknown_ones(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,state,reward\n1,a,2\n1,z,\n2,a,2\n2,a,2\n2,z,\n")
    model = tmp_path / "model.csv"
    assert "is unknown" in run("fit", log, "--out", model).err
    assert run("solve", model, "--total").code == 2
    run("fit", log, "--terminal", "z", "--out", model)
    assert run("solve", model, "--total", "--json").json["values"] == pytest.approx([3, 0])


def test_counts_are_fitted(run, tmp_path):
    (path := tmp_path / "counts.csv").write_text("from,a,b\na,3,1\nb,0,0\n")
    assert run("fit", path, "--counts", "--terminal", "b", "--json").json["transitions"]["probability"] == [0.75, 0.25]


def test_the_markov_test_reports_its_verdict_and_where_the_memory_is(run, log, remembering):
    assert run("markov-test", log, "--json").json["verdict"] == "none found"
    assert run("markov-test", *remembering, "--json").json["pearson"] == pytest.approx(40)
    assert "Where the previous state tells most" in run("markov-test", *remembering).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give an objective"),
        (["--horizon", 3], "recommend takes"),
        (["--total", "--state-column", "stat"], "Did you mean"),
    ],
)
def test_bad_input_gets_one_message(run, log, options, message):
    result = run("recommend", log, *options)
    assert result.code == 2
    assert message in result.err


def test_reward_is_the_objectives_and_points_to_the_column_option(run, log):
    assert "--reward-column" in run("recommend", log, "--discount", 0.9, "--reward", "cost").err


@pytest.mark.parametrize("command", ["fit", "markov-test", "recommend --discount 0.9"])
def test_every_command_on_a_log_takes_the_common_options(run, log, tmp_path, monkeypatch, command):
    monkeypatch.setattr("bellwright.set_threads", (asked := []).append)
    result = run(*command.split(), log, "--rows", 2, "--threads", 3, "--out", tmp_path / "result.csv")
    assert (result.code, (tmp_path / "result.csv").exists(), asked) == (0, True, [3])


def test_episodes_can_be_said_to_have_ended(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,state,reward\n1,a,2\n2,a,2\n2,a,2\n")
    run("fit", log, "--ended", "all", "--out", tmp_path / "model.csv")
    assert run("solve", tmp_path / "model.csv", "--total", "--json").json["values"][0] == pytest.approx(3)


def test_a_fitted_table_starts_where_the_episodes_do(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,state,action,reward\n1,0,x,4\n1,1,x,2\n1,2,,\n2,1,x,2\n2,2,,\n3,2,,\n")
    run("fit", log, "--terminal", 2, "--out", model := tmp_path / "model.csv")
    assert run("solve", model, "--total", "--json").json["start_value"] == pytest.approx((6 + 2 + 0) / 3)


def test_a_fitted_table_is_not_saved_while_endings_are_open(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,state,reward\n1,a,2\n2,a,2\n2,a,2\n")
    assert "--ended early" in run("fit", log, "--out", tmp_path / "model.csv").err
    assert not (tmp_path / "model.csv").exists()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "was,became,k\na,b,2\n",
            "--counts --state-column was --next-state-column became --weight-column k",
        ),
        ("f,g,state\n1,1,a\n1,2,a\n1,1,b\n1,2,b\n", "--episode-column f --episode-column g"),
        ("p,q,state\n1,2,b\n1,1,a\n2,1,b\n", "--time-column p --time-column q --terminal b --ignore episode"),
        ("sex,pre,post\na,a,b\nb,a,b\n", "--state-column pre --state-column post"),
        ("id,state,guess\n1,a,b\n1,b,a\n2,a,a\n2,B.,b\n", "--ignore guess --ignore-case"),
    ],
)
def test_options_name_several_columns_and_leave_some_out(run, tmp_path, text, options):
    (log := tmp_path / "log.csv").write_text(text)
    counts = run("fit", log, *options.split(), "--json").json["transitions"]
    assert counts["count"] == [1 if "--time-column" in options else 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("analyze maintenance --steps 1 --steps 2", "takes one value"), ("fit x.csv --counts --ended all", "no use")],
)
def test_an_option_without_effect_is_refused(run, arguments, message):
    assert message in run(*arguments.split()).err
