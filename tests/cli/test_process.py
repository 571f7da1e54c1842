"""What only shows in a process of its own."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import bellwright

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(bellwright.__file__).parents[1]), "TERM": "xterm", "COLUMNS": "100"}
# Each round waits, on a terminal, until the bar has been given a gap to show.
SLOW_SOLVE = """
import logging, os, threading
from rich.progress import Progress
from bellwright.cli import main, progress
from bellwright.solvers.driver import Run

has_gap, update = threading.Event(), Progress.update

def noted(bar, task, **fields):
    update(bar, task, **fields)
    if "gap" in fields["text"]:
        has_gap.set()

def slowly(run):
    logging.getLogger("bellwright.compiler").info("compiling sweep")
    has_gap.wait(600 * os.isatty(2))

Run.is_over, Progress.update, progress.QUIET_SECONDS, progress.REFRESH_SECONDS = slowly, noted, 0, 0.01
main(["solve", "maintenance", "--discount", "0.99", "--method", "value_iteration"])
"""
# However busy the machine is, the time spent interpreting must not be what calls for the compiler.
PATIENT = """
from bellwright import cli
from bellwright.runtime import jit

jit.INTERPRETED_SECONDS_IN_ALL *= 1e9
cli.main()
"""


def python(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": ENVIRONMENT}
    return subprocess.Popen([sys.executable, *arguments], **streams | options)


def imported_by(*arguments):
    _, trace = python("-X", "importtime", *arguments).communicate()
    return {line.rpartition("|")[2].strip() for line in trace.decode().splitlines()}


def test_help_loads_no_numerical_library():
    modules = imported_by("-m", "bellwright", "--help")
    assert "typer" in modules
    assert "numpy" not in modules


def test_a_small_table_is_solved_without_the_compiler_or_pandas():
    modules = imported_by("-c", PATIENT, "solve", "maintenance", "--discount", "0.99")
    assert "bellwright.solvers.solution" in modules
    assert not modules & {"numba", "pandas", "scipy", "matplotlib"}


def test_a_reader_that_leaves_early_causes_no_traceback():
    with python("-m", "bellwright", "solve", "forest", "--discount", "0.9") as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_console_that_cannot_show_a_label_gets_its_escapes(tmp_path):
    (path := tmp_path / "m.csv").write_text("state,next_state,probability,reward\n磨,磨,1,1\n", "utf-8")
    narrow = ENVIRONMENT | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u78e8" in python("-m", "bellwright", "solve", path, "--discount", "0.5", env=narrow).communicate()[0]


def test_a_pipe_hears_of_compilation_once_and_gets_no_progress_bar():
    _, messages = python("-c", SLOW_SOLVE).communicate()
    assert messages.count(b"Compiling") == 1
    assert b"gap" not in messages


def test_a_terminal_shows_the_gap_while_the_result_stays_clean():
    screen, terminal = pytest.importorskip("pty").openpty()
    process, shown = python("-c", SLOW_SOLVE, stderr=terminal), b""
    os.close(terminal)
    with suppress(OSError):  # how Linux tells that the terminal has closed
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    result, _ = process.communicate()
    assert b"gap " in shown
    assert b"15662.7" in result
    assert b"\x1b" not in result
