import json
import os
import shlex
from functools import partial

import pytest
from file_models import random_model

import bellwright as bw
from bellwright.formats import prism_reader


@pytest.mark.parametrize(("extension", "flag"), [(".prism", "--prism"), (".nm", "--prism"), (".jani", "--jani")])
def test_a_program_gets_the_command_that_exports_it(extension, flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-my $model; {x}"
    (tmp_path / (name + extension)).touch()
    with pytest.raises(bw.ModelError) as error:
        bw.read(name + extension)
    words = shlex.split(str(error.value).splitlines()[-1])
    assert words[:3] == ["storm", flag, f"./{name}{extension}"]
    assert words[-2:] == ["--exportbuild", f"./{name}.umb"]


def test_a_missing_file_an_unknown_extension_and_a_foreign_option_are_named(tmp_path):
    with pytest.raises(bw.ModelError, match=r"absent\.drn: there is no such file"):
        bw.read(tmp_path / "absent.drn")
    (tmp_path / "model.mat").touch()
    with pytest.raises(bw.ModelError, match=r"\.mat files cannot be read.*\.umb"):
        bw.read(tmp_path / "model.mat")
    with pytest.raises(bw.ModelError, match=r"\.pomdp files cannot be written.*\.mdp"):
        bw.write(random_model(0), tmp_path / "model.pomdp")
    bw.write(random_model(0), tmp_path / "MODEL.DRN")
    with pytest.raises(bw.ModelError, match=r"do not take the option 'sheet'\. They take 'normalize'"):
        bw.read(tmp_path / "MODEL.DRN", sheet="plant")
    (tmp_path / "folder.umb").mkdir()
    with pytest.raises(bw.ModelError, match="cannot be read"):
        bw.read(tmp_path / "folder.umb")


def test_a_path_may_start_at_the_home_folder_but_not_stand_before_the_model(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    bw.write(model := random_model(0), "~/model.npz")
    assert bw.read("~/model.npz").states == model.states
    with pytest.raises(TypeError, match="a model and then a path"):
        bw.write("model.npz", model)


@pytest.mark.parametrize("extension", [".npz", ".umb", ".drn", ".tra", ".mdp"])
def test_a_write_that_fails_leaves_the_old_files(extension, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    bw.write(bw.from_arrays([[1.0]]), tmp_path / f"model{extension}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        bw.write(bw.from_arrays([[0, 1.0], [1.0, 0]]), tmp_path / f"model{extension}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_cassandra_s_files_give_their_known_values(corpus):
    answers = json.loads((corpus / "answers.json").read_text())
    for name in (name for name in answers if name.startswith("cassandra/")):
        (query,) = answers[name]["queries"]
        solution = bw.solve(bw.read(corpus / name, fully_observed=True), bw.Discounted(query["discount"]))
        assert solution.start_value == pytest.approx(query["value"], rel=2e-6), name


def test_models_of_other_kinds_are_refused_by_name(corpus):
    for name, entry in json.loads((corpus / "answers.json").read_text()).items():
        if "refuse" in entry:
            with pytest.raises(bw.ModelError, match=f"this is .*{entry['refuse']}"):
                bw.read(corpus / name)


def test_a_file_that_is_replaced_while_it_is_read_is_refused(tmp_path, monkeypatch):
    def rewrite_first(*arguments):
        bw.write(bw.from_arrays([[1.0]], [2]), path)
        read_rewards(*arguments)

    bw.write(bw.from_arrays([[1.0]], [1]), path := tmp_path / "model.tra")
    read_rewards = prism_reader._read_rewards
    monkeypatch.setattr(prism_reader, "_read_rewards", rewrite_first)
    with pytest.raises(bw.ModelError, match="changed while it was being read"):
        bw.read(path)


@pytest.mark.parametrize("extension", [".npz", ".umb", ".drn", ".tra", ".mdp", ".csv", ".parquet", ".json"])
def test_a_file_that_grows_past_the_system_s_limit_is_named(extension, tmp_path):
    resource = pytest.importorskip("resource")
    model, path = bw.examples.garnet(30), tmp_path / f"model{extension}"
    solution = bw.solve(model, bw.Discounted(0.5))
    write = partial(bw.write_solution, solution) if extension == ".json" else partial(bw.write, model)
    write(path)  # so that all is imported and compiled
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as caught:
            write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(path)
