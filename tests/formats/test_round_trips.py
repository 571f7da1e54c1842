from dataclasses import replace

import numpy as np
import pytest
from file_models import assert_same, members, random_model, transitions

import bellwright as bw
from bellwright.formats import umb_archive
from bellwright.formats.text import file, lines
from bellwright.model import Labels

FORMATS = [".npz", ".umb", ".drn", ".tra", ".mdp"]


def model_for(extension, seed):
    return random_model(seed, every_action=True, most_rewards=1) if extension == ".mdp" else random_model(seed)


@pytest.mark.parametrize("extension", FORMATS)
def test_a_random_model_reads_back_as_it_was_written(extension, tmp_path):
    for seed in range(80):
        model, path = model_for(extension, seed), tmp_path / f"model{seed}x{extension}"
        bw.write(model, path)
        assert_same(model, bw.read(path))


@pytest.mark.parametrize("extension", [".drn", ".tra", ".mdp"])
def test_where_a_text_is_cut_into_pieces_changes_nothing(extension, tmp_path, monkeypatch):
    for seed in range(12):
        monkeypatch.setattr(lines, "LINES_AT_ONCE", 1 + seed % 5)
        monkeypatch.setattr(file, "PIECE_BYTES", 9 + 7 * seed)
        model, path = model_for(extension, seed), tmp_path / f"model{seed}x{extension}"
        bw.write(model, path)
        assert_same(model, bw.read(path))


@pytest.mark.parametrize("extension", FORMATS)
def test_floats_come_back_bit_for_bit(extension, tmp_path):
    numbers = np.random.default_rng(0).integers(0x7FE0 << 48, size=300).view(np.float64)
    numbers = np.concatenate([numbers, -numbers, [5e-324, 1e15, 1e16, 123456789012345678.0, 0.1]])
    count = len(numbers)
    model = bw.from_pairs(np.ones((count, 1)), numbers, np.zeros(count, int), np.arange(count))
    bw.write(model, tmp_path / f"model{extension}")
    assert bw.read(tmp_path / f"model{extension}").reward().per_pair.tolist() == numbers.tolist()


@pytest.mark.parametrize("extension", [".npz", ".umb", ".tra", ".mdp"])
def test_a_chain_s_rewards_that_depend_on_the_successor_are_kept(extension, tmp_path):
    rewards = np.array([[[1.0, 3.0]], [[0.0, -2.0]]])
    model = bw.from_arrays(np.full((2, 1, 2), 0.5), rewards, axes="state,action,next")
    bw.write(
        replace(model, actions=Labels(0, "action"), pair_action=np.full(2, -1, np.int32)), tmp_path / f"m{extension}"
    )
    assert bw.read(tmp_path / f"m{extension}").reward().per_entry.tolist() == [1, 3, 0, -2]


@pytest.mark.parametrize("extension", FORMATS)
def test_actions_that_are_positions_read_back_without_being_named(extension, tmp_path):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), (4, 3))
    model = bw.from_arrays(probabilities, np.arange(12.0).reshape(4, 3), axes="state,action,next", terminal=[2])
    bw.write(model, path := tmp_path / f"m{extension}")
    assert b"a1" not in path.read_bytes()
    assert_same(model, bw.read(path))


@pytest.mark.parametrize("extension", FORMATS)
def test_pairs_that_share_rows_read_back(extension, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "LINES_AT_ONCE", 777)
    monkeypatch.setattr(umb_archive, "PIECE_BYTES", 777 * 8)
    rows = np.triu(np.random.default_rng(0).random((3, 40)))[np.arange(600) % 3]
    rows /= rows.sum(axis=1, keepdims=True)
    model = bw.from_pairs(rows, np.arange(600.0), *np.divmod(np.arange(600), 15))
    assert model.dynamics.shared_row is not None
    bw.write(model, tmp_path / f"model{extension}")
    assert_same(model, bw.read(tmp_path / f"model{extension}"))


@pytest.mark.parametrize("extension", [".npz", ".umb", ".drn", ".tra"])
def test_other_people_s_models_survive_a_round_trip(extension, corpus, tmp_path):
    for name in ("qvbs/firewire_abst_delay3.drn", "prism/robot.tra", "prism/dice.tra", "cassandra/4x3_95.pomdp"):
        model = bw.read(corpus / name, fully_observed=True)
        path = (tmp_path / name.replace("/", "-")).with_suffix(extension)
        bw.write(model, path)
        assert_same(model, bw.read(path))


def test_an_edit_to_a_written_file_wins_over_its_comment(tmp_path):
    table = {"state": ["new", "new"], "action": "run", "next_state": ["new", "scrap"], "probability": 0.5, "cost": 1}
    model = bw.from_table(pytest.importorskip("pandas").DataFrame(table), terminal=["scrap"]).starting_at("new")
    bw.write(model, path := tmp_path / "model.drn")
    text = path.read_text().replace("state 0 init", "state 0").replace("state 1", "state 1 init rusty")
    path.write_text(text.replace("__NOLABEL__ [0]\n\t\t1 : 1", "mend [0]\n\t\t0 : 1"))
    edited = bw.read(path)
    assert transitions(edited)["scrap", "mend"] == {"new": 1}
    assert (edited.start.tolist(), edited.terminal.any(), members(edited)) == ([0, 1], False, {"rusty": ["scrap"]})


def test_an_edited_start_and_discount_win_over_the_comment(tmp_path):
    bw.write(bw.from_arrays(np.eye(3)).starting_at({0: 0.25, 2: 0.75}), path := tmp_path / "model.mdp")
    assert (bw.read(path).start.tolist(), bw.read(path).discount) == ([0.25, 0, 0.75], None)
    path.write_text(path.read_text().replace("discount: 1.0", "discount: 0.5\nstart: 0.5 0.25 0.25"))
    assert (bw.read(path).start.tolist(), bw.read(path).discount) == ([0.5, 0.25, 0.25], 0.5)


def test_a_comment_for_other_states_says_to_delete_it(tmp_path):
    bw.write(bw.from_arrays(np.eye(2)), path := tmp_path / "model.tra")
    path.write_text("3 1\n0 2 1\n")
    with pytest.raises(bw.ModelError, match=r"model\.bellwright: .* is for 2 states, but the model has 3\. Delete it"):
        bw.read(path)


@pytest.mark.parametrize("space", ["", "  ", "\u00a0"])
def test_the_space_before_the_metadata_may_be_any(space, tmp_path):
    bw.write(model := random_model(1), path := tmp_path / "model.drn")
    path.write_text(path.read_text().replace("bellwright: ", f"bellwright:{space}"), "utf-8")
    assert_same(model, bw.read(path))


def test_the_advice_to_delete_the_metadata_says_that_costs_become_rewards(tmp_path):
    bw.write(bw.examples.maintenance(), path := tmp_path / "model.drn")
    path.write_text(path.read_text().replace('"new",', ""))
    with pytest.raises(bw.ModelError, match=r"The costs \['cost'\] then count as rewards, so pass minimize=True"):
        bw.read(path)
