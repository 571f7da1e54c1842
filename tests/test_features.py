"""The benchmark of all features and the reference leave none out."""

import inspect
import pkgutil
import re
from pathlib import Path

from feature_inputs import Inputs
from feature_list import COMMANDS, FUNCTIONS
from feature_shapes import SHAPES

import bellwright as bw
from bellwright.cli import commands

DOCS = Path(__file__).resolve().parents[1] / "docs"


def public_functions():
    for name in bw.__all__:
        if inspect.ismodule(thing := getattr(bw, name)):
            yield from (f"{name}.{member}" for member in thing.__all__)
        elif not inspect.isclass(thing):
            yield name


def test_every_function_and_command_is_timed():
    timed = {word for feature in FUNCTIONS for word in re.findall(r"\w+(?:\.\w+)?", feature.name)}
    assert set(public_functions()) - timed == set()
    names = {module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)}
    assert {line.split()[0] for line in COMMANDS} == names


def test_every_job_asks_for_inputs_that_exist(tmp_path):
    inputs, jobs = Inputs(30, tmp_path), [job for one in FUNCTIONS for job in (one.job, one.peer_job) if job]
    asked = {name for job in jobs for name in inspect.signature(job).parameters}
    assert {name for name in asked if not name.startswith("model_")} - set(dir(inputs)) == set()


def test_every_shape_names_features_that_exist():
    names = [feature.name for feature in FUNCTIONS]
    words = {word for shape in SHAPES.values() for word in shape.func.words if not word.startswith("$")}
    assert {word for word in words if not any(name.startswith(word) for name in names)} == set()


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in (DOCS / "reference").glob("*.md"))
    listed = set(re.findall(r"^::: bellwright\.(.+)", pages, re.MULTILINE))
    assert {*public_functions(), *bw.__all__} - listed == {"examples", "plot"}
