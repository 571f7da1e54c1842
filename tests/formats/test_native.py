import dataclasses
import datetime
import enum
import json
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from file_models import assert_same, members, random_model, rewards, transitions
from scipy import sparse

import bellwright as bw
from bellwright.formats.native import NativeFile


@dataclasses.dataclass(frozen=True)
class Stock:
    level: int
    on_order: tuple = ()


@dataclasses.dataclass(frozen=True)
class Backlog(Stock):
    pass


class Cell(NamedTuple):
    row: int
    column: int


Wear = enum.Enum("Wear", "NEW WORN")
Grade = enum.IntEnum("Grade", "LOW HIGH")


def saved_labels(tmp_path, states):
    bw.write(bw.from_arrays(np.eye(len(states)), states=states), tmp_path / "model.npz")
    return list(bw.read(tmp_path / "model.npz").states)


def rewritten(path, **changes):
    with np.load(path) as arrays:
        arrays = {**arrays, **changes}
    np.savez(path, **arrays)
    return path


def test_the_file_of_version_1_still_opens():
    model = bw.read(Path(__file__).with_name("version1.npz"))
    assert transitions(model) == {
        ("new", "run"): {"new": 0.75, ("worn", 2): 0.25},
        (("worn", 2), "run"): {("worn", 2): 0.5, None: 0.5},
        (("worn", 2), 7): {"new": 1},
        (None, None): {None: 1},
    }
    assert list(rewards(model, "cost").values()) == [1, 2, 30, 0]
    assert model.reward("output").per_entry.tolist() == [10, 6, 4, 0, 0, 0]
    assert [reward.is_cost for reward in model.rewards.values()] == [True, False]
    assert (model.terminal.tolist(), model.start.tolist()) == ([False, False, True], [0.5, 0.5, 0])
    assert (members(model), model.discount, model.notes) == ({"in use": ["new", ("worn", 2)]}, 0.95, ("A note.",))


def test_ordinary_labels_come_back_with_their_types(tmp_path):
    states = ["1", 1, 2.5, None, False, (), (1, ("a", None)), 10**30, float("inf"), "磨损\ud800\n", b"\0", 1j]
    states += [frozenset({1, (2,)}), Fraction(1, 3), Decimal("0.10"), datetime.date(2020, 1, 2), datetime.datetime.max]
    assert [(type(state), state) for state in saved_labels(tmp_path, states)] == [(type(s), s) for s in states]


@pytest.mark.parametrize("states", [[(0, "a"), (True, None), (2.5, "")], [(1,), (2,)], [()], [(1, (2,)), (3, 4)]])
def test_tuples_of_one_length_come_back(tmp_path, states):
    assert repr(saved_labels(tmp_path, states)) == repr(states)


def test_labels_of_the_user_s_own_classes_follow_the_documented_rules(tmp_path):
    states = [Stock(1, (2,)), Cell(3, 4), Wear.NEW, Grade.HIGH, np.int8(9), range(2)]
    assert saved_labels(tmp_path, states) == [(1, (2,)), (3, 4), "NEW", 2, 9, "range(0, 2)"]
    assert saved_labels(tmp_path, [Stock(1), Backlog(1)]) == [("Stock", 1, ()), ("Backlog", 1, ())]
    with pytest.raises(bw.ModelError, match="same text"):
        saved_labels(tmp_path, [range(2), "range(0, 2)"])


def test_numpy_reads_the_file_and_writes_one_that_opens(tmp_path):
    bw.write(model := random_model(3), path := tmp_path / "model.npz")
    with np.load(path, allow_pickle=False) as arrays:
        assert arrays["probabilities"].tolist() == model.dynamics.rows.probabilities.tolist()
    assert_same(model, bw.read(rewritten(path)))


def test_a_mapped_model_outlives_the_replacement_of_its_file(tmp_path):
    model = bw.from_pairs(np.full((4, 2), 0.5), [1, 2, 3, 4], [0, 0, 1, 1], [0, 1, 0, 1])
    bw.write(model, path := tmp_path / "model.npz")
    mapped = bw.read(path, memory_map=True)
    bw.write(random_model(1), path)
    assert_same(model, mapped)


@pytest.mark.parametrize("memory_map", [False, True])
def test_only_a_model_that_is_mapped_on_request_depends_on_its_file(tmp_path, memory_map):
    n_states = 1_000_000  # a large file is what one would be tempted to map
    rows, states = sparse.eye_array(n_states, format="csr"), np.arange(n_states)
    bw.write(bw.from_pairs(rows, np.full(n_states, 1234.5), states, 0 * states), path := tmp_path / "model.npz")
    model = bw.read(path, memory_map=memory_map)
    with path.open("rb+") as file:
        file.seek(path.read_bytes().index(np.float64(1234.5).tobytes()))
        file.write(np.float64(7).tobytes())
    assert model.reward().per_pair[0] == (7 if memory_map else 1234.5)


def test_a_block_of_a_file_that_has_been_overwritten_is_refused(tmp_path):
    bw.write(bw.from_arrays(np.eye(4)), path := tmp_path / "model.npz")
    file = NativeFile(path)
    file.block(0, 2)
    path.write_bytes(b"")
    with pytest.raises(bw.ModelError, match="changed since it was opened"):
        file.block(2, 4)


def test_a_changed_byte_in_a_reward_is_noticed(tmp_path):
    bw.write(bw.from_pairs(np.ones((1, 1)), [1234.5], [0], [0]), path := tmp_path / "model.npz")
    path.write_bytes(path.read_bytes().replace(np.float64(1234.5).tobytes(), np.float64(1234.25).tobytes()))
    with pytest.raises(bw.ModelError, match="'reward_0' does not match its checksum"):
        bw.read(path)


def test_pickles_compression_later_versions_and_other_arrays_are_refused(tmp_path):
    path = tmp_path / "model.npz"
    for changes, message in [
        ({"states": np.array([{}], object)}, "'states' is not a one-dimensional"),
        ({"bellwright": np.frombuffer(json.dumps({"version": 3}).encode(), np.uint8)}, "version 3 .* Upgrade"),
    ]:
        bw.write(random_model(0), path)
        with pytest.raises(bw.ModelError, match=message):
            bw.read(rewritten(path, **changes))
    np.savez_compressed(path, bellwright=np.zeros(10**7, np.uint8))
    with pytest.raises(bw.ModelError, match="compressed"):
        bw.read(path)
    np.savez(path, P=np.eye(2))
    with pytest.raises(bw.ModelError, match="from_arrays"):
        bw.read(path)


def shared_model():
    rows = np.random.default_rng(0).dirichlet(np.ones(40), 20)[np.arange(600) // 30]
    return bw.from_pairs(rows, np.arange(600.0), *np.divmod(np.arange(600), 15))


@pytest.mark.parametrize("seed", [*range(10), "shared"])
def test_blocks_of_states_add_up_to_the_model(tmp_path, seed):
    bw.write(model := shared_model() if seed == "shared" else random_model(seed), tmp_path / "model.npz")
    file, n_states = NativeFile(tmp_path / "model.npz"), model.n_states
    blocks = [file.block(0, 0), file.block(0, n_states // 3), file.block(n_states // 3, n_states)]
    matrices = [block.dynamics.pair_rows().matrix(n_states).toarray() for block in blocks]
    assert np.array_equal(np.vstack(matrices), model.dynamics.pair_rows().matrix(n_states).toarray())
    assert np.array_equal(np.concatenate([block.pair_action for block in blocks]), model.pair_action)
    assert np.array_equal(np.concatenate([block.terminal for block in blocks]), model.terminal)
    for name, reward in model.rewards.items():
        assert np.array_equal(np.concatenate([block.rewards[name].per_pair for block in blocks]), reward.per_pair)
    work = blocks[1].dynamics.n_pairs if seed == "shared" else len(blocks[1].dynamics.rows.successors)
    assert file.entries_before()[n_states // 3] == work


def test_a_block_checks_its_own_states_and_reads_no_others(tmp_path):
    bw.write(bw.from_arrays(np.eye(4)), path := tmp_path / "model.npz")
    file = NativeFile(rewritten(path, successors=np.array([0, 1, 2, 4], np.int32)))
    assert file.block(1, 3).dynamics.rows.successors.tolist() == [1, 2]
    with pytest.raises(bw.ModelError, match="damaged"):
        file.block(3, 4)
