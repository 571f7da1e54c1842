"""The native format: everything that a model has, as the arrays of a .npz file. `docs/formats.md` lists them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from bellwright.formats.document import Document
from bellwright.formats.labels import decode_labels, encode_labels
from bellwright.formats.limits import check_size
from bellwright.formats.npz import Npz, write_npz
from bellwright.model import NO_ACTION, Draft, Dynamics, Labels, Model, ModelError, Reward, Rows, assemble
from bellwright.model.discounts import check_discount
from bellwright.model.dynamics import Time
from bellwright.model.per_state import distribution_over
from bellwright.model.sums import ROUNDING_MISS
from bellwright.model.timed import TimedModel
from bellwright.model.validate import are_finite, are_offsets, survey_rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, offsets_of, owners
from bellwright.runtime.files import PathLike, atomic_write

VERSION = 2  # adds rates and durations. A model in steps is still written as version 1, which older releases read
_HEADER = "bellwright"


def write_native(model: Model, path: Path) -> None:
    """Write a model as it is stored, so that it reads back bit for bit."""
    header = {
        "version": 1 if model.time == "steps" else VERSION,
        "states": model.n_states,
        "pairs": model.n_pairs,
        "rewards": list(model.rewards),
        "costs": [name for name, reward in model.rewards.items() if reward.is_cost],
        "sets": list(model.sets),
        "discount": model.discount,
        "notes": model.notes,
    }
    dynamics = model.transitions
    arrays: dict[str, Any] = {
        _HEADER: _json(header if model.time == "steps" else header | {"time": model.time}),
        "states": _json({"labels": encode_labels(model.states)}),
        "actions": _json({"labels": encode_labels(model.actions)}),
        "first_pair": dynamics.first_pair,
        "pair_action": model.pair_action,
        "shared_row": dynamics.shared_row,
        **dynamics.rows._asdict(),
        "terminal": model.terminal,
        "start": model.start,
        **{f"set_{i}": members for i, members in enumerate(model.sets.values())},
    }
    if isinstance(model, TimedModel):
        arrays |= (
            {"durations": model.durations} if model.rates is None else {"rates": model.rates, "probabilities": None}
        )
    for i, reward in enumerate(model.rewards.values()):
        arrays[f"time_reward_{i}"] = reward.per_time
        arrays |= {f"reward_{i}": reward.per_pair, f"entry_reward_{i}": reward.per_entry}
    with atomic_write(path) as temporary:
        write_npz(temporary, {name: array for name, array in arrays.items() if array is not None})


def read_native(path: Path, *, memory_map: bool = False) -> Model:
    """Read a whole model, which is checked like any other."""
    return NativeFile(path, memory_map=memory_map).model()


class StoredBlock(NamedTuple):
    """The pairs of a range of states, counted from 0. Successors keep their numbers in the whole model."""

    dynamics: Dynamics
    pair_action: Index
    rewards: Mapping[str, Reward]  # per pair only
    terminal: Mask


class NativeFile:
    """A native file of which nothing is read until it is asked for, so that each process can take its own states."""

    def __init__(self, path: PathLike, *, memory_map: bool = False) -> None:
        self.path = Path(path)
        self._npz = Npz(self.path, memory_map=memory_map)
        if _HEADER not in self._npz:
            raise ModelError(
                f"{path}: this .npz file is not a Bellwright model.\n"
                "For arrays of your own, open it with numpy.load and pass them to from_arrays."
            )
        header = self._document(_HEADER)
        if not 1 <= (version := header.count("version")) <= VERSION:
            raise ModelError(f"{path}: the file has version {version} of the format. Upgrade Bellwright to read it.")
        self.time = header.get("time", str) if version > 1 else "steps"
        if self.time not in get_args(Time):
            raise self._unsound()
        self.n_states, self.n_pairs = header.count("states"), header.count("pairs")
        self.reward_names, self.costs = header.texts("rewards"), header.texts("costs")
        self.notes, self._set_names = tuple(header.texts("notes")), header.texts("sets")
        discount = header.fields.get("discount")
        self.discount = None if discount is None else check_discount(discount)

    @cached_property
    def states(self) -> Labels:
        return decode_labels(self._document("states").fields.get("labels"), "state", str(self.path), self.n_states)

    @cached_property
    def actions(self) -> Labels:
        actions = decode_labels(self._document("actions").fields.get("labels"), "action", str(self.path))
        check_size(self.path, 8 * len(actions), f"{len(actions):,} actions")
        return actions

    @cached_property
    def start(self) -> Vector | None:
        if "start" not in self._npz:
            return None
        return distribution_over(self.states, self._npz.load("start", "f8", self.n_states))

    @cached_property
    def sets(self) -> dict[str, Mask]:
        return {name: _mask(self._npz.load(f"set_{i}", "b1", self.n_states)) for i, name in enumerate(self._set_names)}

    def model(self) -> Model:
        """The whole model."""
        load = self._npz.load
        first_pair, pair_action, shared_row, rows = self._structure(load)
        if not are_offsets(frozen(first_pair), self.n_pairs):
            raise self._unsound()
        pair_rewards, entry_rewards, time_rewards = {}, {}, {}
        for i, name in enumerate(self.reward_names):
            if self.time != "steps" and f"time_reward_{i}" in self._npz:
                time_rewards[name] = load(f"time_reward_{i}", "f8", self.n_pairs)
            if f"entry_reward_{i}" in self._npz:
                entry_rewards[name] = load(f"entry_reward_{i}", "f8", len(rows.successors))
            else:
                pair_rewards[name] = load(f"reward_{i}", "f8", self.n_pairs)
        draft = Draft(
            states=self.states,
            actions=self.actions,
            pair_state=owners(first_pair),
            pair_action=pair_action,
            rows=rows,
            shared_row=shared_row,
            pair_rewards=pair_rewards,
            entry_rewards=entry_rewards,
            rates=self.time == "rates",
            durations=load("durations", "f8", len(rows.successors)) if self.time == "durations" else None,
            time_rewards=time_rewards,
            costs=self.costs,
            terminal=_mask(load("terminal", "b1", self.n_states)),
            start=self.start,
            sets=self.sets,
            discount=self.discount,
            notes=self.notes,
            origin=str(self.path),
        )
        return assemble(draft)

    def entries_before(self) -> Index:
        """For each state, and for the end, how much work the states before it are. This is for cutting even blocks.

        Work is counted in entries, or in pairs where these share rows.
        """
        first_pair, _, shared_row, rows = self._structure(self._npz.map)
        first_pair = frozen(first_pair.copy())
        if not are_offsets(first_pair, self.n_pairs):
            raise self._unsound()
        if shared_row is not None:
            return first_pair
        if not are_offsets(before := frozen(rows.offsets[first_pair]), len(rows.successors)):
            raise self._unsound()
        return before

    def block(self, start: int, stop: int) -> StoredBlock:
        """A copy of the states from `start` to before `stop`, with every index checked. The rest is not read."""
        if self.time != "steps":
            raise ModelError(f"{self.path}: a model with {self.time} cannot be read in parts. Use read.")
        if not 0 <= start <= stop <= self.n_states:
            raise ModelError(f"{self.path}: there are no states {start} to {stop} among {self.n_states}.")
        first_pair, pair_action, shared_row, rows = self._structure(self._npz.map)
        first_pair, pairs = self._cut(first_pair[start : stop + 1], self.n_pairs)
        if shared_row is None:
            offsets, entries = self._cut(rows.offsets[pairs.start : pairs.stop + 1], len(rows.successors))
            probabilities, successors = (self._npz.copy(one[entries]) for one in (rows.probabilities, rows.successors))
            rows = Rows.of(offsets, successors, probabilities)
        else:
            used, shared_row = np.unique(shared_row[pairs], return_inverse=True)
            rows, shared_row = self._take(rows, used), frozen(shared_row.astype(np.int32))
        pair_action = frozen(self._npz.copy(pair_action[pairs]))
        per_pair = (self._npz.map(f"reward_{i}", "f8", self.n_pairs)[pairs] for i in range(len(self.reward_names)))
        rewards = {
            name: Reward(frozen(self._npz.copy(numbers)), None, name in self.costs)
            for name, numbers in zip(self.reward_names, per_pair, strict=True)
        }
        survey = survey_rows(rows, self.n_states)
        is_sound = survey.is_sound and survey.row_miss <= ROUNDING_MISS and bool((np.diff(first_pair) > 0).all())
        is_sound &= bool(((pair_action >= NO_ACTION) & (pair_action < len(self.actions))).all())
        if not (is_sound and all(are_finite(reward.per_pair) for reward in rewards.values())):
            raise self._unsound()
        dynamics = Dynamics(first_pair, rows, shared_row, survey.longest_row, survey.row_miss)
        return StoredBlock(
            dynamics, pair_action, rewards, _mask(self._npz.map("terminal", "b1", self.n_states)[start:stop])
        )

    def _structure(self, get: Callable[..., Index]) -> tuple[Index, Index, Index | None, Rows]:
        """The first pairs, the actions, the shared rows and the rows, of lengths that agree."""
        shared_row = get("shared_row", "i4", self.n_pairs) if "shared_row" in self._npz else None
        offsets = get("offsets", "i4 i8", self.n_pairs + 1 if shared_row is None else None)
        successors = get("successors", "i4")
        rows = Rows(
            offsets, successors, get("rates" if self.time == "rates" else "probabilities", "f8", len(successors))
        )
        return get("first_pair", "i4", self.n_states + 1), get("pair_action", "i4", self.n_pairs), shared_row, rows

    def _cut(self, offsets: Index, total: int) -> tuple[Index, slice]:
        """Some offsets counted from 0, and the range that they span."""
        first, last = int(offsets[0]), int(offsets[-1])
        if not (0 <= first <= last <= total and are_offsets(shifted := frozen(offsets - first), last - first)):
            raise self._unsound()
        return shifted, slice(first, last)

    def _take(self, rows: Rows, used: Index) -> Rows:
        """`Rows.take` for mapped rows, which have not been checked."""
        if len(used) and not 0 <= used[0] <= used[-1] < rows.n_rows:
            raise self._unsound()
        bounds = np.column_stack([rows.offsets[used], rows.offsets[used + 1]]).ravel()
        self._cut(np.append(bounds, len(rows.successors)), len(rows.successors))
        entries = rows.entries(used)
        return Rows.of(offsets_of(bounds[1::2] - bounds[::2]), rows.successors[entries], rows.probabilities[entries])

    def _document(self, name: str) -> Document:
        return Document.parse(self._npz.load(name, "u1").tobytes(), f"{self.path}: the array {name!r}")

    def _unsound(self) -> ModelError:
        return ModelError(f"{self.path}: the file is damaged: it holds an index or a number that no model has.")


def _json(fields: Mapping[str, Any]) -> Index:
    return np.frombuffer(json.dumps(fields, separators=(",", ":")).encode(), np.uint8)


def _mask(flags: Index) -> Mask:
    return frozen(flags.view(np.uint8).astype(np.bool_))  # a byte other than 0 or 1 would confuse a kernel
