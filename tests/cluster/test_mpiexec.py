"""Real jobs under mpiexec."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rings import assert_overlap, ring

import bellwright as bw

PATIENCE = 600  # seconds, after which a job counts as hung
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
# The command line, in which rank 1 sends itself a signal in the third round. No clock decides where that falls.
STRUCK = """
import itertools, signal, sys
from mpi4py import MPI
from bellwright.cli import main
from bellwright.solvers.checkpoints import Checkpoint

def save(*arguments, calls=itertools.count(1), save=Checkpoint.save, **options):
    if next(calls) == 3 and MPI.COMM_WORLD.rank == 1:
        signal.raise_signal(int(sys.argv[1]))
    save(*arguments, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
Checkpoint.save = save
main(sys.argv[2:])
"""
MISUSED = """
import re, threading, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
from bellwright.operators.mpi import Team

def attempt():
    try:
        Team()
    except ValueError as error:
        print(re.split("[.:]", str(error))[0])

attempt()
MPI.Init_thread(MPI.THREAD_FUNNELED)
attempt()
(thread := threading.Thread(target=attempt)).start()
thread.join()
MPI.Finalize()
attempt()
"""
FAILING_IN_AN_EXCHANGE = """
from bellwright.operators.mpi import Team
team = Team()
with team.together():
    team.gather(team.rank and (lambda: "this cannot be pickled"))
"""


def python(ranks, *arguments, folder):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.terminate()  # which, unlike a kill, lets mpiexec end its ranks
    return SimpleNamespace(code=process.returncode, out=out, err=err)


def run(ranks, *arguments, folder):
    return python(ranks, "-m", "bellwright", *arguments, "--mpi", folder=folder)


def answer(result):
    fields = json.loads(result.out)
    return SimpleNamespace(**fields | {name: np.array(fields[name]) for name in ("values", "lower", "upper")})


@pytest.mark.parametrize(
    ("ranks", "chosen"),
    [(1, "agree or checkpoint"), (2, "test"), (4, "agree or exact or error or group or ctrl_c")],
)
def test_the_tests_of_every_rank_pass(tmp_path, ranks, chosen):
    tests = ["-xq", "-p", "no:cacheprovider", "-k", chosen, Path(__file__).with_name("on_ranks.py")]
    result = python(ranks, "-m", "mpi4py", "-m", "pytest", *tests, folder=tmp_path)
    assert result.code == 0, result.out + result.err


def alone(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


SOLVE = "-m", "bellwright", "solve", "forest", "--discount", "0.9", "--mpi"


@pytest.mark.parametrize(("variable", "name"), [("OMPI_COMM_WORLD_SIZE", "Open MPI"), ("SLURM_STEP_NUM_TASKS", "srun")])
def test_a_launcher_that_leaves_every_rank_alone_is_refused_by_name(variable, name):
    result = alone(*SOLVE, **{variable: "4"})
    assert (result.returncode, result.stdout) == (2, "")
    assert all(word in result.stderr for word in (name, "4 ranks", "MPICH", "pip uninstall mpich"))


def test_one_rank_may_be_started_within_a_larger_job(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert python(1, *SOLVE, folder=tmp_path).code == 0
    on_its_own = "from mpi4py import MPI; from bellwright.operators.mpi import Team; Team(MPI.COMM_SELF)"
    assert alone("-c", on_its_own).returncode == 0


def test_without_an_mpi_library_both_ways_to_get_one_are_named():
    result = alone(*SOLVE, MPI4PY_LIBMPI="no-such-library.so")
    assert (result.returncode, '[mpich]"' in result.stderr, "site's own MPI" in result.stderr) == (2, True, True)


def test_the_command_line_prints_one_answer(tmp_path):
    bw.write(model := ring(3), tmp_path / "ring.npz")
    result = run(
        4, "solve", "ring.npz", "--discount", 0.99, "--start", 1, "--json", "--out", "best.json", folder=tmp_path
    )
    expected = bw.solve(model, bw.Discounted(0.99))
    assert (result.code, answer(result).policy) == (0, expected.policy.actions.tolist())
    assert answer(result).start_value == pytest.approx(expected.value(1))
    assert_overlap(answer(result), expected)
    result = run(2, "evaluate", "ring.npz", "--discount", 0.99, "--policy", "best.json", "--json", folder=tmp_path)
    assert_overlap(answer(result), expected)


def test_only_rank_0_needs_the_folder_of_the_result(tmp_path):
    (tmp_path / "first" / "scratch").mkdir(parents=True)
    bw.write(ring(3), model := tmp_path / "ring.npz")
    solve = ["-m", "bellwright", "solve", model, "--discount", 0.5, "--out", "scratch/best.json", "--mpi"]
    result = python(1, *solve, ":", "-n", 1, "-wdir", tmp_path, sys.executable, *solve, folder=tmp_path / "first")
    assert (result.code, (tmp_path / "first" / "scratch" / "best.json").exists()) == (0, True)


def test_damage_that_one_rank_finds_gives_one_message(tmp_path):
    bw.write(ring(40), tmp_path / "ring.npz")
    arrays = dict(np.load(tmp_path / "ring.npz"))
    arrays["successors"][-1] = 40
    np.savez(tmp_path / "ring.npz", **arrays)
    result = run(2, "solve", "ring.npz", "--discount", 0.9, folder=tmp_path)
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert "damaged" in result.err


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_job_that_loses_a_rank_ends_and_can_be_resumed(tmp_path, blow):
    bw.write(model := ring(50), tmp_path / "ring.npz")
    arguments = ["solve", "ring.npz", "--horizon", 30, "--checkpoint", "run", "--json", "--mpi"]
    result = python(2, "-c", STRUCK, int(blow), *arguments, folder=tmp_path)
    assert result.code != 0
    if blow == signal.SIGINT:
        assert (result.code, result.err.count("Stopped: interrupted after 4 rounds")) == (130, 1)
        assert not answer(result).converged
    resumed = bw.solve(model, bw.Horizon(30), checkpoint=tmp_path / "run")
    assert resumed.rounds == (26 if blow == signal.SIGINT else 29)
    assert_overlap(resumed, bw.solve(model, bw.Horizon(30)))


def test_an_error_within_an_exchange_ends_the_job(tmp_path):
    assert python(2, "-c", FAILING_IN_AN_EXCHANGE, folder=tmp_path).code != 0


def test_mpi_is_not_called_where_that_would_crash(tmp_path):
    assert python(1, "-c", MISUSED, folder=tmp_path).out.splitlines() == [
        "MPI is not running",
        "MPI was started for the main thread only",
        "MPI is not running",
    ]
