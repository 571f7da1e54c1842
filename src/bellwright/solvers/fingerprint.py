"""Telling whether a saved solution or a checkpoint belongs to a model.

A fingerprint is a sum of hashes, so it does not depend on how states are cut into blocks or on which rows are shared.
It guards against mix-ups, not against forgery. Files hold it, so no hash may ever change.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.model import Grid, Labels, Model, Rows
from bellwright.model.spelling import spellings
from bellwright.runtime.arrays import Index, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.splitmix import random_bits
from bellwright.runtime.threads import balanced_blocks, in_parallel
from bellwright.solvers.ranks import ALONE, Ranks

_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")
_MOST_DIGITS = 18  # of a whole number that fits in 64 bits


class Fingerprint(NamedTuple):
    """Of a model, in two halves so that a refusal can say what differs."""

    numbers: str
    labels: str


def fingerprint(model: Model, per_pair: Iterable[NDArray[Any]], ranks: Ranks = ALONE) -> Fingerprint:
    """Of a model's transitions with these numbers for each pair, and of the labels of its states and pairs."""
    first_pair = model.dynamics.first_pair
    actions = np.append(_label_hashes(model.actions), np.uint64(2**64 - 1))[model.pair_action]  # the last for none
    states = _label_hashes(model.states)[model.dynamics.pair_state]
    return Fingerprint(numbers_hash(model, per_pair, ranks), hash_by_state([states, actions], first_pair, ranks))


def numbers_hash(model: Model, per_pair: Iterable[NDArray[Any]], ranks: Ranks = ALONE) -> str:
    """The first half of a fingerprint."""
    return hash_by_state(chain([_row_hashes(model, ranks)], per_pair), model.dynamics.first_pair, ranks)


def labels_hash(model: Model) -> str:
    """Of the labels of the states and actions, with nothing by pair. A grid's are not spelled out."""
    states = Labels([repr(model.states.names)]) if isinstance(model.states.names, Grid) else model.states
    return "".join(f"{zlib.crc32(_label_hashes(labels).data):08x}" for labels in (states, model.actions))


def hash_by_state(arrays: Iterable[NDArray[Any]], offsets: Index, ranks: Ranks) -> str:
    """Of arrays of 64-bit numbers, in which each of this rank's states has the stretch that `offsets` gives it."""
    bits = (frozen(np.ascontiguousarray(array).view(np.uint64)) for array in arrays)
    own = sum(int(_hash_states(frozen(offsets), one, ranks.first_state, salt)) for salt, one in enumerate(bits))
    return f"{sum(ranks.team.share(own)) % 2**64:016x}"


def _label_hashes(labels: Labels) -> Index:
    """A hash of each label's spelling. A whole number is its own, which spares numbered states being spelled."""
    names = labels[:]
    if isinstance(names, range) and names.step == 1 and names.start >= 0 and names.stop <= 10**_MOST_DIGITS:
        return np.arange(names.start, names.stop, dtype=np.uint64)
    return np.fromiter(map(_text_hash, spellings(names)), np.uint64, len(names))


def _text_hash(text: str) -> int:
    if text.isdecimal() and len(text) <= _MOST_DIGITS:
        return int(text)
    # An object's address and the order of a set differ from one process to the next.
    if " at 0x" in text:
        text = _ADDRESS.sub("", text)
    if "frozenset(" in text:
        text = "".join(sorted(text))
    return 2**63 + zlib.crc32(text.encode(errors="surrogatepass"))


def _row_hashes(model: Model, ranks: Ranks) -> Index:
    """A hash of each pair's row, with successors numbered as in the whole model."""
    rows, shared_row = model.dynamics.rows, model.dynamics.shared_row
    numbers = np.append(np.arange(ranks.first_state, ranks.first_state + model.n_states, dtype=np.int32), ranks.ghosts)
    hashes = np.empty(rows.n_rows, np.uint64)
    in_parallel(_hash_rows, balanced_blocks(rows.offsets), rows, rows.probabilities.view(np.uint64), numbers, hashes)
    return hashes if shared_row is None else hashes[shared_row]


@kernel
def _hash_rows(start: int, stop: int, rows: Rows, bits: Index, numbers: Index, hashes: Index) -> None:
    for row in range(start, stop):
        total = np.uint64(0)
        for k in range(rows.offsets[row], rows.offsets[row + 1]):
            total += random_bits(bits[k], numbers[rows.successors[k]])
        hashes[row] = total


@kernel
def _hash_states(offsets: Index, bits: Index, first_state: int, salt: int) -> np.uint64:
    total = np.uint64(0)
    for state in range(len(offsets) - 1):
        digest = random_bits(np.uint64(salt), first_state + state)
        for k in range(offsets[state], offsets[state + 1]):
            digest = random_bits(bits[k], digest)
        total += digest
    return total
