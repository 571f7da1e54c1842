"""However a file is damaged, reading it gives a sound model or a ModelError, in little memory."""

import gzip
import io
import os
import re
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
from file_models import random_model

import bellwright as bw
from bellwright.formats.native import NativeFile

ROUNDS = int(os.environ.get("BELLWRIGHT_MUTATIONS", "250"))
MOST_BYTES = 200 << 20
LIES = [b"0", b"1", b"7", b"-1", b"2147483647", b"4294967296", b"99999999999999999999", b"1e999", b"nan", b"1/0"]
LIES += [b"null", b"[]", b"{}", b'"x"', b"true", b"*", b":", b"[", b"9" * 5000]
POMDP = b"""discount: 0.9 values: cost states: 3 actions: a b observations: 2
start exclude: 1
T: a identity T: b : * reset
T: b : 1 0.5 0.5 0
O: * uniform O: a 1 0 0 1 0.5 0.5
R: * : * : * : * 1 R: a : 0 1 2 3 4 5 6 R: b : 1 : 0 7 8
"""


def mutated(rng, content):
    position, length = rng.integers(len(content) + 1), rng.integers(1, 30)
    kind, words = rng.integers(8), list(re.finditer(rb'"[^"\0]*"|[\w.+-]+', content))
    if kind == 0 or not words:
        return content[:position]
    if kind == 1:
        return content[:position] + content[position + length :]
    if kind == 2:
        return content[:position] + content[max(0, position - length) :]
    if kind in (3, 4):
        return content[:position] + rng.bytes(1) + content[position + 1 :]
    word, other = (words[i] for i in rng.integers(len(words), size=2))
    return content[: word.start()] + (other[0] if kind == 5 else LIES[rng.integers(len(LIES))]) + content[word.end() :]


def mutated_within(rng, path):
    """A sound archive of which one member is damaged or missing, which gets past the archive's own checks."""
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    else:
        with tarfile.open(path) as archive:
            members = {member.name: archive.extractfile(member).read() for member in archive}
    name = list(members)[rng.integers(len(members)) * (rng.random() < 0.7)]
    content = members.pop(name)
    if rng.random() < 0.9:
        kept = 128 * (path.suffix == ".npz") * int(rng.random() < 0.8)
        members[name] = content[:kept] + mutated(rng, content[kept:])
        if path.suffix == ".npz" and kept:
            array = io.BytesIO()
            dtype = np.load(io.BytesIO(content)).dtype
            np.save(array, np.frombuffer(members[name], dtype, (len(members[name]) - kept) // dtype.itemsize, kept))
            members[name] = array.getvalue()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") if path.suffix == ".npz" else tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            if path.suffix == ".npz":
                archive.writestr(name, content)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def assert_sound(dynamics, pair_action, rewards, n_states, n_actions):
    offsets, successors, probabilities = dynamics.rows
    assert (dynamics.first_pair[0], dynamics.first_pair[-1]) == (0, len(pair_action))
    assert (offsets[0], offsets[-1], len(probabilities)) == (0, len(successors), len(successors))
    assert min(np.diff(dynamics.first_pair).min(initial=1), np.diff(offsets).min(initial=1)) > 0
    assert ((dynamics.pair_row >= 0) & (dynamics.pair_row < len(offsets) - 1)).all()
    assert ((successors >= 0) & (successors < n_states) & (probabilities > 0)).all()
    assert ((pair_action >= -1) & (pair_action < n_actions)).all()
    assert np.allclose(dynamics.rows.sums(probabilities), 1, atol=2e-5)
    assert all(r.per_pair.shape == pair_action.shape and np.isfinite(r.per_pair).all() for r in rewards.values())


def read_whole(path):
    model = bw.read(path, **({"fully_observed": True} if path.suffix == ".pomdp" else {}))
    assert_sound(model.dynamics, model.pair_action, model.rewards, len(model.states), len(model.actions))
    per_state = [model.terminal, *model.sets.values(), *([] if model.start is None else [model.start])]
    assert {len(array) for array in per_state} == {len(model.states), model.n_states}


def read_block(path):
    file = NativeFile(path)
    assert (np.diff(file.entries_before()) >= 0).all()
    block = file.block(file.n_states // 2, file.n_states)
    assert_sound(block.dynamics, block.pair_action, block.rewards, file.n_states, len(file.actions))


def sample(name, seed, folder):
    """The file to read, after writing it and any that go with it."""
    path = folder / f"model{name}"
    if name == ".pomdp":
        path.write_bytes(POMDP)
        return path
    model = random_model(seed, every_action=True, most_rewards=1 if name == ".mdp" else 2)
    bw.write(model, path)
    if seed % 2 and name in (".drn", ".mdp"):  # as other tools write them, without the long comment
        path.write_bytes(re.sub(rb".*bellwright: .*\n", b"", path.read_bytes()))
    if name == ".tra":
        if seed % 2:
            path.with_suffix(".bellwright").unlink()
        path.with_suffix(".sta").write_text("(x,b)\n" + "".join(f"{i}:({i},true)\n" for i in range(model.n_states)))
        own = path.with_suffix(".srew")
        comment = own.read_text().splitlines()[0] if own.exists() else '# Reward structure "own"'
        own.write_text(f"{comment}\n{model.n_states} 1\n0 2.5\n")
    return path


@pytest.mark.parametrize(
    ("name", "read"),
    [*((name, read_whole) for name in (".drn", ".tra", ".mdp", ".pomdp", ".umb", ".npz")), (".npz", read_block)],
)
def test_a_damaged_file_gives_a_sound_model_or_a_model_error(name, read, tmp_path):
    refused = 0
    for seed in range(ROUNDS // 10):
        (folder := tmp_path / str(seed)).mkdir()
        rng, path = np.random.default_rng(seed), sample(name, seed, folder)
        read(path)
        for _ in range(10):
            victim = rng.choice([path, *sorted(folder.iterdir())])
            original = victim.read_bytes()
            if name in (".umb", ".npz") and rng.random() < 0.7:
                victim.write_bytes(mutated_within(rng, path))
            else:
                is_packed = name == ".umb" and seed % 2
                victim.write_bytes(mutated(rng, gzip.compress(original, mtime=0) if is_packed else original))
            tracemalloc.start()
            try:
                read(path)
            except bw.ModelError:
                refused += 1
            finally:
                _, peak = tracemalloc.get_traced_memory()
                tracemalloc.stop()
            assert peak < MOST_BYTES
            victim.write_bytes(original)
    assert refused > ROUNDS / 4
