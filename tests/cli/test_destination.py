"""No command writes over what it reads."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bellwright as bw

SCRIPT = """
import bellwright as bw

def plant(table="data.csv"):
    return bw.read(table)

def first(tables):
    return bw.read(tables["plant"][0])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, maintenance):
    monkeypatch.chdir(tmp_path)
    shutil.copy(maintenance, "data.csv")
    Path("model.py").write_text(SCRIPT)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "model",
    [
        ["model.py:plant", "--set", "table=data.csv"],
        ["model.py:first", "--set", "tables={'plant': ['./data.csv']}"],
        ["model.py:plant"],
        ["maintenance", "--checkpoint", "data.csv"],
    ],
    ids=["set", "within a value", "opened by the code", "checkpoint"],
)
def test_an_input_is_not_written_over(run, model):
    before = contents()
    result = run("solve", *model, "--discount", 0.9, "--out", "data.csv")
    assert (result.code, "data.csv is an input" in result.err, contents()) == (2, True, before)


def test_a_file_that_the_code_does_not_read_is_replaced(run):
    Path("best.csv").write_text("old")
    assert run("solve", "model.py:plant", "--discount", 0.9, "--out", "best.csv").code == 0
    assert Path("best.csv").read_text().startswith("state,action")


def test_the_files_beside_a_model_are_not_written_over(run):
    for name, text in {"m.tra": "1 1\n0 0 1\n", "m1.srew": "1 1\n0 1\n", "m2.srew": "1 1\n0 2\n"}.items():
        Path(name).write_text(text)
    before = contents()
    assert "m1.srew is an input" in run("convert", "m.tra", "m1.tra").err
    assert contents() == before


def test_a_pomdp_is_read_after_following_the_advice(run):
    Path("m.pomdp").write_text("discount: 0.5 states: 1 actions: 1 observations: 1 T: * identity R: * : * : * : * 1")
    assert "pass --fully-observed" in run("solve", "m.pomdp").err
    assert run("solve", "m.pomdp", "--fully-observed", "--json").json["values"] == [pytest.approx(2)]


def test_a_native_file_is_mapped_on_request(run):
    bw.write(bw.read("data.csv"), "m.npz")
    assert run("check", "m.npz", "--memory-map").code == 0


def test_standard_output_is_named_when_it_cannot_be_written():
    pytest.importorskip("resource")
    limited = "import resource as r; from bellwright.cli import main; r.setrlimit(r.RLIMIT_FSIZE, (9, 9)); main()"
    with Path("printed.txt").open("w") as printed:
        command = [sys.executable, "-B", "-c", limited, "check", "maintenance"]
        result = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (2, "Error: standard output: File too large.")
