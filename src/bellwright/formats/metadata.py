"""Metadata: what another tool's format cannot hold, as JSON in a place that the tool skips.

Those formats want plain identifiers, and most know no costs, terminal states or start distribution. With the metadata,
a model that Bellwright wrote reads back as it was. Where the rest of the file has been edited since, the rest wins.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.formats.document import Document
from bellwright.formats.labels import decode_labels, encode_labels
from bellwright.formats.limits import check_size
from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, positions
from bellwright.runtime.messages import Option

INITIAL, DEADLOCK = "init", "deadlock"  # the labels that PRISM and Storm give by themselves
RESCALING = 4e-15  # a start that differs from the file's by this share is the same one, scaled to sum to 1 again
PREFIX = "bellwright:"


def metadata_of(model: Model, actions: list[str] | None, rewards: list[str], start: Vector, **more: Any) -> str:
    """The metadata of a file that has these names for the actions (or none) and the rewards, and this start.

    `more` is what only some formats lack: `sets` (the true name for each in the file) or else their `members`,
    `costs` and `discount`.
    """
    fields = {
        "states": encode_labels(model.states),
        "rewards": dict(zip(rewards, model.rewards, strict=True)),
        "terminal": positions(model.terminal).tolist(),
        "notes": model.notes,
    }
    if actions is not None:
        fields |= {"actions": encode_labels(model.actions), "action-names": actions}
    if model.start is None or not np.allclose(model.start, start, rtol=RESCALING, atol=0):
        weights = np.zeros(0) if model.start is None else model.start
        states = np.flatnonzero(weights)
        fields["start"] = {
            "states": states.tolist(),
            "weights": weights[states].tolist(),
            "for": zlib.crc32(start.data),
        }
    return f"{PREFIX} {json.dumps(fields | more, separators=(',', ':'))}"


class Metadata(Document):
    """Metadata, as read from a file."""

    @classmethod
    def among(cls, comments: Iterable[str], path: Path) -> Metadata | None:
        """The metadata in these comments of a file, if there is one."""
        for comment in map(str.lstrip, comments):
            if comment.startswith(PREFIX) and (text := comment.removeprefix(PREFIX).strip()).startswith("{"):
                return cls.parse(text, f"{path}: the line {PREFIX!r}")
        return None

    def restore(self, draft: Draft) -> Draft:
        """Give back to the draft of a file what the metadata kept for it."""
        rewards = self._true_names("rewards", {**draft.time_rewards, **draft.pair_rewards, **draft.entry_rewards})
        states = self._states(len(draft.states))
        actions, pair_action = self._actions(draft) if "actions" in self.fields else (draft.actions, draft.pair_action)
        if (terminal := _members(self, "terminal", len(draft.states))).any():
            terminal &= _resting(draft)
            pair_action = np.where(terminal[draft.pair_state], NO_ACTION, pair_action)
        return replace(
            draft,
            states=states,
            actions=actions,
            pair_action=pair_action,
            pair_rewards={rewards[name]: draft.pair_rewards[name] for name in rewards if name in draft.pair_rewards},
            time_rewards={rewards[name]: draft.time_rewards[name] for name in rewards if name in draft.time_rewards},
            entry_rewards={rewards[name]: numbers for name, numbers in draft.entry_rewards.items()},
            costs=[*self.texts("costs"), *(rewards[name] for name in draft.costs)],
            terminal=terminal if terminal.any() else (),
            start=self._start(draft),
            sets=self._sets(draft),
            # Cassandra's format demands a discount, so a model without one was written with 1.
            discount=self.fields.get("discount", draft.discount) if draft.discount in (None, 1) else draft.discount,
            notes=tuple(dict.fromkeys([*self.texts("notes"), *draft.notes])),
        )

    def _states(self, n_states: int) -> Labels:
        if len(states := decode_labels(self.fields.get("states"), "state", self.place)) != n_states:
            raise self.outdated(f"is for {len(states):,} states, but the model has {n_states:,}")
        return states

    def _true_names(self, key: str, in_file: Collection[str]) -> dict[str, str]:
        """The true name for each name in the file, in the order that they had."""
        kept = self.part(key)
        names = {name: kept.get(name, str, name) for name in (*kept.fields, *in_file) if name in in_file}
        if len(set(names.values())) < len(names):
            raise self.outdated(f"gives two {key} the same name")
        return names

    def _actions(self, draft: Draft) -> tuple[Labels, Index]:
        """The labels that were kept, and after them any action that has been added to the file."""
        names = self.texts("action-names")
        kept = decode_labels(self.fields["actions"], "action", self.place, len(names))
        code_of: dict[Any, int] = dict(zip(names, range(len(names)), strict=True))
        codes = np.fromiter([*map(code_of.get, draft.actions, repeat(NO_ACTION)), NO_ACTION], np.int64)
        pair_action = codes[draft.pair_action]

        # A pair without an action was written as the only choice of its state, which reads back as the action 0.
        added = positions((pair_action == NO_ACTION) & (draft.pair_action != NO_ACTION))
        if len(added):
            is_alone = np.bincount(draft.pair_state)[draft.pair_state[added]] == 1
            added = added[~(is_alone & (draft.pair_action[added] == draft.actions.find(0)))]
        if not len(added):
            return kept, pair_action
        distinct, which = np.unique(draft.pair_action[added], return_inverse=True)
        labels = [draft.actions[code] for code in distinct.tolist()]
        if any(label in kept for label in labels):
            return draft.actions, draft.pair_action
        pair_action[added] = len(kept) + which
        return Labels([*kept, *labels], "action"), pair_action

    def _sets(self, draft: Draft) -> dict[str, Mask]:
        n_states, members, kept = len(draft.states), self.part("members"), self.part("sets").fields
        check_size(Path(draft.origin), n_states * (len(members.fields) + len(kept)), "the sets")
        in_file = dict.fromkeys(kept, np.zeros(n_states, np.bool_))  # DRN cannot name an empty set
        for name, mask in draft.sets.items():
            is_built_in = name == INITIAL or (name == DEADLOCK and not mask.any())
            if name in kept or not is_built_in:
                in_file[name] = mask
        sets = {name: _members(members, name, n_states) for name in members.fields}
        return sets | {true: in_file[name] for name, true in self._true_names("sets", in_file).items()}

    def _start(self, draft: Draft) -> Any:
        """The start that was kept, unless the file's own is no longer the one that it was kept for."""
        kept = self.part("start")
        if draft.start is None or kept.fields.get("for") != zlib.crc32(draft.start.data):
            return draft.start
        states, weights = _members(kept, "states", len(draft.states)), kept.get("weights", list)
        if len(weights) != states.sum() or not set(map(type, weights)) <= {float}:
            raise ModelError(f"{self.place} must give a weight for each state of the start.")
        start = np.zeros(len(states))
        start[states] = weights
        return start if weights else None

    def outdated(self, cause: str) -> ModelError:
        """The refusal of metadata that no longer fits, with what the model would lose without it."""
        remedy = "Delete it to read the model without its labels, its discount and the weights of its start."
        if costs := self.texts("costs"):
            remedy += f" The costs {Labels(costs)} then count as rewards, so pass " + Option("minimize", True) + "."
        return ModelError(f"{self.place} {cause}. " + remedy)


def _members(document: Document, key: str, n_states: int) -> Mask:
    members = document.get(key, list, [])
    if members and not (set(map(type, members)) == {int} and 0 <= min(members) <= max(members) < n_states):
        raise ModelError(f"{document.place} must give {key!r} as a list of states' numbers.")
    return mask_of(members, n_states)


def _resting(draft: Draft) -> Mask:
    """The states in which every action stays put and earns nothing."""
    entry_state = np.repeat(draft.pair_state, np.diff(draft.rows.offsets))
    rests = np.ones(len(draft.states), np.bool_)
    rests[entry_state[entry_state != draft.rows.successors]] = False
    by_pair = [(draft.pair_state, draft.pair_rewards), (draft.pair_state, draft.time_rewards)]
    for state, rewards in (*by_pair, (entry_state, draft.entry_rewards)):
        for numbers in rewards.values():
            rests[state[numbers != 0]] = False
    return rests
