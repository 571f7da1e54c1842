import gzip
import io
import json
import lzma
import tarfile
import tracemalloc

import numpy as np
import pytest
from file_models import members, random_model, rewards, transitions

import bellwright as bw

DOUBLE = {"type": "double"}
SYSTEM = {"time": "discrete", "#players": 1, "#states": 3, "#initial-states": 1, "#choices": 3, "#branches": 4}
SYSTEM |= {"#choice-actions": 2, "#observations": 0, "branch-probability-type": DOUBLE}
ANNOTATIONS = {
    "aps": {"p0": {"alias": "Goal!", "applies-to": ["states"], "type": {"type": "bool"}}},
    "rewards": {"r": {"applies-to": ["states", "choices", "branches"], "type": DOUBLE}},
}
MEMBERS = {
    "state-to-choices.bin": np.array([0, 2, 3, 3], "<u8"),
    "state-is-initial.bin": np.array([0b010], "<u8"),
    "choice-to-branches.bin": np.array([0, 2, 3, 4], "<u8"),
    "branch-to-target.bin": np.array([1, 2, 0, 2], "<u8"),
    "branch-to-probability.bin": np.array([0.25, 0.75, 1, 1]),
    "actions/choices/values.bin": np.array([1, 0, 1], "<u4"),
    "actions/choices/string-mapping.bin": np.array([0, 0, 3], "<u8"),
    "actions/choices/strings.bin": "走".encode(),
    "annotations/aps/p0/states/values.bin": np.array([0b101], "<u8"),
    "annotations/rewards/r/states/values.bin": np.array([1.0, 0, 7]),
    "annotations/rewards/r/choices/values.bin": np.array([10.0, 20, 30]),
    "annotations/rewards/r/branches/values.bin": np.array([400.0, 0, 0, 100]),
}


def read(tmp_path, system=None, files=MEMBERS, annotations=ANNOTATIONS, pack=bytes, **options):
    index = {"format-version": 1, "transition-system": SYSTEM | (system or {}), "annotations": annotations}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in {"index.json": json.dumps(index).encode(), **files}.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(bytes(content))
            archive.addfile(member, io.BytesIO(content))
    (tmp_path / "model.umb").write_bytes(pack(packed.getvalue()))
    return bw.read(tmp_path / "model.umb", **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_a_model_is_read_as_the_specification_says(tmp_path, pack):
    model = read(tmp_path, pack=pack)
    assert transitions(model) == {(0, "走"): {1: 0.25, 2: 0.75}, (0, 1): {0: 1}, (1, "走"): {2: 1}, (2, 0): {2: 1}}
    assert list(rewards(model, "r").values()) == [111, 21, 130, 7]
    assert members(model) == {"Goal!": [0, 2], "init": [1], "deadlock": [2]}


def test_offsets_that_are_left_out_mean_one_each(tmp_path):
    files = {"branch-to-target.bin": np.array([1, 2, 0], "<u8"), "branch-to-probability.bin": np.ones(3)}
    model = read(tmp_path, {"#players": 0, "#branches": 3, "#initial-states": 0}, files, {})
    assert transitions(model) == {(0, None): {1: 1}, (1, None): {2: 1}, (2, None): {0: 1}}
    assert model.start is None


def test_targets_that_are_left_out_are_state_0(tmp_path):
    files = {"branch-to-probability.bin": np.ones(3)}
    model = read(tmp_path, {"#players": 0, "#branches": 3, "#initial-states": 0}, files, {})
    assert list(transitions(model).values()) == [{0: 1}] * 3


def test_a_proposition_called_init_is_not_the_initial_states(tmp_path):
    model = read(tmp_path, annotations={"aps": {"p0": ANNOTATIONS["aps"]["p0"] | {"alias": "init"}}})
    assert (members(model)["init"], model.start.tolist()) == ([0, 2], [0, 1, 0])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_archive_that_ends_after_a_whole_member_is_not_read_as_having_zero_rewards(tmp_path, pack):
    with pytest.raises(bw.ModelError, match="cut short"):
        read(tmp_path, pack=lambda tar: pack(tar[: tar.index(b"./annotations/rewards/r/branches")]))


def test_rewards_are_written_where_prism_looks_for_them(tmp_path):
    """It reads those of states, those of a chain's branches, and those of a decision process's choices."""
    for seed in range(30):
        bw.write(random_model(seed), tmp_path / "model.umb")
        with tarfile.open(tmp_path / "model.umb") as archive:
            index = json.load(archive.extractfile("index.json"))
        allowed = {"states", "choices" if index["transition-system"]["#players"] else "branches"}
        assert all(set(r["applies-to"]) <= allowed for r in index.get("annotations", {}).get("rewards", {}).values())


@pytest.mark.parametrize(("size", "scale"), [(128, 1), (128, 2**60), (384, 3**100)])
def test_rationals_of_any_size_are_rounded_once(tmp_path, size, scale):
    def packed(*fractions):
        return b"".join((part * scale).to_bytes(size // 16, "little", signed=True) for f in fractions for part in f)

    kind = {"type": "rational", "size": size}
    files = MEMBERS | {"branch-to-probability.bin": packed((1, 3), (2, 3), (1, 1), (1, 1))}
    files["annotations/rewards/r/choices/values.bin"] = packed((-1, 7), (0, 1), (5, 2))
    annotations = {"rewards": {"r": {"applies-to": ["choices"], "type": kind}}}
    model = read(tmp_path, {"branch-probability-type": kind}, files, annotations)
    assert transitions(model)[0, "走"] == {1: 1 / 3, 2: 2 / 3}
    assert model.reward().per_pair.tolist() == [-1 / 7, 0, 2.5, 0]


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"time": "stochastic", "#players": 1}, "CTMDP"),
        ({"time": "urgent-stochastic"}, "Markov automaton"),
        ({"#observations": 2}, "POMDP"),
        ({"#players": 2}, "game"),
        ({"branch-probability-type": {"type": "double-interval"}}, "an interval model"),
        ({"#branches": 5}, "choice-to-branches.bin must rise from 0 to 5"),
        ({"#states": 4}, "values.bin has 24 bytes, where the index calls for 32"),
        ({"#states": 2**40}, "past the limit"),
        ({"#states": "3"}, "must give '#states' as a whole number"),
        ({"#choice-actions": 1}, "a choice has the action 1"),
    ],
)
def test_a_fault_is_named(tmp_path, system, message):
    with pytest.raises(bw.ModelError, match=message):
        read(tmp_path, system)


def test_a_member_far_larger_than_the_index_allows_is_refused_unread(tmp_path):
    with pytest.raises(bw.ModelError, match="17,000,000 bytes, far more than the index calls for"):
        read(tmp_path, files=MEMBERS | {"branch-to-target.bin": bytes(17_000_000)}, pack=gzip.compress)


def test_a_target_that_would_wrap_around_to_a_state_is_refused(tmp_path):
    with pytest.raises(bw.ModelError, match="successor"):
        read(tmp_path, files=MEMBERS | {"branch-to-target.bin": np.array([1, 2**32 + 2, 0, 2], "<u8")})


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
@pytest.mark.parametrize("name", ["index.json", "valuations/states/valuations.bin"])
def test_an_archive_that_expands_hugely_is_refused_before_it_is_unpacked(tmp_path, kind, name):
    member = tarfile.TarInfo(name)
    member.size, member.type = 1 << 30, kind
    zeros = gzip.compress(bytes(1 << 22))
    (tmp_path / "model.umb").write_bytes(gzip.compress(member.tobuf()) + zeros * 257)
    tracemalloc.start()
    try:
        with pytest.raises(bw.ModelError, match=r"(would take 1,024 MB,|header is) past the limit"):
            bw.read(tmp_path / "model.umb")
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


def test_members_that_are_left_out_are_listed(tmp_path):
    extra = dict.fromkeys(["valuations/states/valuations.bin", "annotations/colours/c/states/values.bin"], bytes(8))
    assert read(tmp_path, files=MEMBERS | extra).notes[-1] == (
        "Not read: the values of the variables; annotations/colours/c/states/values.bin."
    )
    assert not any("Not read" in note for note in read(tmp_path).notes)


def test_a_pomdp_is_read_without_its_observations_on_request(tmp_path):
    model = read(tmp_path, {"#observations": 2}, fully_observed=True)
    assert transitions(model) == transitions(read(tmp_path))
    assert "only a bound" in model.notes[0]


def test_a_name_that_is_not_utf_8_is_refused(tmp_path):
    with pytest.raises(bw.ModelError, match=r"strings\.bin has .* not UTF-8"):
        read(tmp_path, files=MEMBERS | {"actions/choices/strings.bin": "aéb".encode("cp1252")})
