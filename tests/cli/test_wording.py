"""The library names keywords, and only the command line turns them into flags."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import bellwright as bw
from bellwright.cli.wording import flag_for, in_options
from bellwright.runtime.messages import ColumnOption, Message, Option

PACKAGE = Path(bw.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
STORM = ("--buildchoicelab", "--buildfull", "--constants", "--exportbuild", "--jani", "--prism", "--prismcompat")
OTHER_PROGRAMS = {("extras.py", "--python"), ("team.py", "--mpi"), *(("programs.py", flag) for flag in STORM)}
KINDS = {"Option": Option, "ColumnOption": ColumnOption}


@pytest.fixture(scope="module")
def library():
    """Every node of the code below the command line, with its file."""
    paths = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] != "cli"]
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


def is_option(node):
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) in KINDS


def test_no_flag_is_spelled_below_the_command_line(library):
    texts = [(path, node.value) for path, node in library if isinstance(node, ast.Constant)]
    flags = [(path, flag) for path, text in texts if isinstance(text, str) for flag in FLAG.findall(text)]
    assert [(path, flag) for path, flag in flags if (path.name, flag) not in OTHER_PROGRAMS] == []


def test_no_option_is_flattened_by_an_f_string(library):
    assert [path for path, node in library if isinstance(node, ast.FormattedValue) and is_option(node.value)] == []


def test_every_option_that_the_library_names_is_a_flag_of_some_command(library, run, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 300)
    monkeypatch.setenv("COLUMNS", "300")
    commands = [path.stem.replace("_", "-") for path in (PACKAGE / "cli" / "commands").glob("[a-z]*.py")]
    known = {flag for command in commands for flag in FLAG.findall(run(command, "--help").out)}
    calls = [node for _, node in library if is_option(node) and isinstance(node.args[0], ast.Constant)]
    named = [KINDS[call.func.id](*(getattr(given, "value", None) for given in call.args)) for call in calls]
    assert len(named) > 20
    assert {flag for option in named for flag in FLAG.findall(flag_for(option))} - known == set()


@pytest.mark.parametrize(
    ("option", "in_python", "in_a_shell"),
    [
        (Option("skip_sheet"), "skip_sheet=", "--skip-sheet"),
        (Option("normalize", True), "normalize=True", "--normalize"),
        (Option("ended", "all"), 'ended="all"', "--ended all"),
        (Option("terminal", ["a b", 3]), "terminal=['a b', 3]", "--terminal 'a b' --terminal 3"),
        (Option("reward", {"sales": 1, "fuel": -1}), "reward={'sales': 1, 'fuel': -1}", "--reward 'sales - fuel'"),
        (ColumnOption("reward"), "reward=", "--reward-column"),
        (ColumnOption("episode", False), "episode=False", "--ignore episode"),
        (Option("policy", python="model.under(policy)"), "model.under(policy)", "--policy"),
    ],
)
def test_an_option_is_a_keyword_in_python_and_a_flag_in_a_shell(option, in_python, in_a_shell):
    message = "Use " + option + "."
    assert message == f"Use {in_python}."
    assert in_options(message) == f"Use {in_a_shell}."


def test_errors_carry_their_options_even_to_another_process():
    options = (Option("sheet"), ColumnOption("state"), Option("tol", 0.5))
    error = pickle.loads(pickle.dumps(bw.ModelError("Use " + Message(" or ").join(options[:2]), "Or " + options[2])))
    assert error.options == options
    assert in_options(str(error)).startswith("Use --sheet or --state-column\n(1 more")
    stopped = pickle.loads(pickle.dumps(bw.ConvergenceError("wider than " + options[2], None)))
    assert (stopped.options, in_options(str(stopped))) == (options[2:], "wider than --tol 0.5")


def test_labels_that_look_like_options_are_left_alone(run, tmp_path):
    label = "pass tol=3 x= (--y)"
    (path := tmp_path / "model.csv").write_text(f"state,next_state,probability\n{label},{label},0.5\n")
    error = run("check", path).err
    assert repr(label) in error
    assert "--normalize" in error
