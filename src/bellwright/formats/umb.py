"""UMB, the binary format of PRISM and Storm, which spec.md in the repository pmc-tools/umb specifies."""

from __future__ import annotations

import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.formats.document import Document
from bellwright.formats.explicit import UNNAMED, Explicit, pomdp_notes, unsupported
from bellwright.formats.export import Export
from bellwright.formats.limits import check_size
from bellwright.formats.metadata import INITIAL, Metadata
from bellwright.formats.umb_archive import Archive, Member, pack
from bellwright.model import NO_ACTION, Model, ModelError, Rows, assemble
from bellwright.model.sums import ROUNDING_MISS
from bellwright.runtime.arrays import Index, Mask, Vector, owners
from bellwright.runtime.files import atomic_write

VERSION = 1
_SKIPPED = {
    "valuations/": "the values of the variables",
    "observations/": "the observations",
    "actions/branches/": "the actions of branches",
}
_ENTITIES = ("states", "choices", "branches")
_DOUBLE, _BOOL = {"type": "double", "size": 64}, {"type": "bool", "size": 1}


def read_umb(path: Path, *, normalize: bool = False, fully_observed: bool = False) -> Model:
    """Read a chain or a decision process, with its atomic propositions as sets."""
    archive = Archive(path)
    if (version := archive.index.count("format-version")) != VERSION:
        raise ModelError(f"{path}: this is version {version} of UMB, and Bellwright reads version {VERSION}.")
    system = archive.index.part("transition-system")
    _check_kind(path, system)
    notes = pomdp_notes(path, fully_observed) if system.count("#observations", 0) else ()
    counts = {entity: system.count(f"#{entity}") for entity in _ENTITIES}
    n_states, n_choices, n_branches = counts.values()
    if not n_states:
        raise ModelError(f"{path}: the model has no states.")
    check_size(path, 8 * sum(counts.values()), f"{n_states:,} states and {n_branches:,} branches")
    if "branch-to-probability.bin" not in archive and n_branches:
        raise ModelError(f"{path}: the archive has no branch-to-probability.bin.")

    rows = Rows(
        archive.offsets("choice-to-branches.bin", n_choices, n_branches),
        archive.array("branch-to-target.bin", "<i8", n_branches),
        archive.numbers("branch-to-probability.bin", system.part("branch-probability-type"), n_branches),
    )
    has_rates = system.get("time", str) == "stochastic"
    if has_rates:
        rows = _as_rates(archive, system, rows, normalize)
    names, choice_name = _action_names(archive, system.count("#choice-actions", 0), n_choices)
    initial, rewards = _initial_states(archive, n_states, system.count("#initial-states")), _rewards(archive, counts)
    explicit = Explicit(
        path=path,
        first_choice=archive.offsets("state-to-choices.bin", n_states, n_choices),
        rows=rows,
        is_chain=system.count("#players") == 0,
        has_rates=has_rates,
        action_names=names,
        choice_name=choice_name,
        initial=initial,
        sets=({INITIAL: initial} if initial.any() else {}) | _sets(archive, n_states),
        state_rewards=rewards["states"],
        choice_rewards=rewards["choices"],
        branch_rewards=rewards["branches"],
        notes=notes,
    )
    explicit.unread = [*map(_described, archive.unread())]
    metadata = Metadata.among([archive.index.part("model-data").get("comment", str, "")], path)
    return assemble(explicit.draft(metadata), normalize=normalize)


def _described(member: str) -> str:
    return next((what for folder, what in _SKIPPED.items() if member.startswith(folder)), member)


def _check_kind(path: Path, system: Document) -> None:
    time, players = system.get("time", str), system.count("#players")
    if time != "discrete" and (time != "stochastic" or players):
        raise unsupported(path, {"stochastic": "CTMDP", "urgent-stochastic": "MA"}.get(time, time))
    if players > 1:
        raise unsupported(path, "game")
    if "branch-probability-type" not in system.fields:
        raise unsupported(path, "LTS")
    if system.part("branch-probability-type").get("type", str).endswith("interval"):
        raise unsupported(path, "interval")


def _as_rates(archive: Archive, system: Document, rows: Rows, normalize: bool) -> Rows:
    """The file has each state's exit rate, and the probabilities of where it goes."""
    path, kind, n_states = archive.path, system.part("exit-rate-type"), system.count("#states")
    if "state-to-exit-rate.bin" not in archive:
        raise ModelError(f"{path}: the archive has no state-to-exit-rate.bin, which a CTMC needs.")
    if kind.get("type", str).endswith("interval"):
        raise unsupported(path, "interval")
    states = owners(archive.offsets("state-to-choices.bin", n_states, rows.n_rows))
    exits = archive.numbers("state-to-exit-rate.bin", kind, n_states)[states]
    with np.errstate(all="ignore"):
        sums = rows.sums(rows.probabilities)
        is_wrong = (exits != 0) & ~((sums > 0) if normalize else (np.abs(sums - 1) <= ROUNDING_MISS))
        if is_wrong.any():
            row = is_wrong.argmax()
            raise ModelError(f"{path}: the probabilities of state {states[row]} sum to {sums[row]:.7g}, not 1.")
        scales = np.where(exits == 0, 0.0, exits / sums)
        return rows._replace(probabilities=rows.probabilities * np.repeat(scales, np.diff(rows.offsets)))


def _action_names(archive: Archive, n_actions: int, n_choices: int) -> tuple[list[Hashable], Index]:
    """The names, which are numbers if the file has no strings, and which of them each choice has."""
    if not n_actions:
        return [], np.broadcast_to(UNNAMED, n_choices)
    check_size(archive.path, 100 * n_actions, f"{n_actions:,} actions")
    actions = archive.array("actions/choices/values.bin", "<u4", n_choices)
    if actions.max(initial=0) >= n_actions:
        raise ModelError(f"{archive.path}: a choice has the action {actions.max()}, of {n_actions} in the index.")
    if "actions/choices/string-mapping.bin" not in archive:
        return list(range(n_actions)), actions.astype(np.int32)
    names = archive.strings("actions/choices", n_actions)
    return list(names), np.array([code if name else UNNAMED for code, name in enumerate(names)], np.int32).take(actions)


def _annotations(archive: Archive, group: str, bytes_each: int) -> dict[str, tuple[str, Document]]:
    """The folder and the description of each annotation, by name."""
    described = archive.index.part("annotations").part(group)
    check_size(archive.path, len(described.fields) * bytes_each, f"{len(described.fields):,} annotations")
    annotations = {
        annotation.get("alias", str, key): (f"annotations/{group}/{key}", annotation)
        for key, annotation in described.parts()
    }
    if len(annotations) < len(described.fields):
        raise ModelError(f"{archive.path}: two annotations in {group!r} have the same name.")
    return annotations


def _initial_states(archive: Archive, n_states: int, n_initial: int) -> Mask:
    initial = archive.mask("state-is-initial.bin", n_states)
    if (marked := np.count_nonzero(initial)) != n_initial:
        raise ModelError(f"{archive.path}: {marked} states are marked as initial, where the index says {n_initial}.")
    return initial


def _sets(archive: Archive, n_states: int) -> dict[str, Mask]:
    annotations = _annotations(archive, "aps", n_states)
    return {name: archive.mask(f"{folder}/states/values.bin", n_states) for name, (folder, _) in annotations.items()}


def _rewards(archive: Archive, counts: dict[str, int]) -> dict[str, dict[str, Vector]]:
    """For states, choices and branches, the rewards that they have."""
    rewards: dict[str, dict[str, Vector]] = {entity: {} for entity in _ENTITIES}
    for name, (folder, annotation) in _annotations(archive, "rewards", 8 * counts["choices"]).items():
        kind, entities = annotation.part("type"), annotation.texts("applies-to")
        if kind.get("type", str).endswith("interval"):
            raise unsupported(archive.path, "interval")
        if "probability-type" in annotation.fields:
            raise ModelError(f"{archive.path}: the reward {name!r} is a distribution, where a number is needed.")
        if not entities or not set(entities) <= set(_ENTITIES):
            raise ModelError(f"{archive.path}: the reward {name!r} must apply to states, choices or branches.")
        for entity in set(entities):
            rewards[entity][name or "reward"] = archive.numbers(f"{folder}/{entity}/values.bin", kind, counts[entity])
    return rewards


def write_umb(model: Model, path: Path) -> None:
    """Write a model for PRISM or Storm."""
    export = Export(model)
    members = {
        **({} if export.is_chain else {"state-to-choices.bin": Member.of(export.first_pair, "<u8")}),
        "state-is-initial.bin": _bits(export.sets[INITIAL]),
        "choice-to-branches.bin": Member.of(export.offsets, "<u8"),
        "branch-to-target.bin": Member(export.n_entries, "<u8", export.successors),
        "branch-to-probability.bin": Member(export.n_entries, "<f8", export.probabilities),
    }
    if export.has_rates:
        chances = export.probabilities(0, export.n_entries) / np.repeat(export.exit_rates, np.diff(export.offsets))
        members["branch-to-probability.bin"] = Member.of(chances, "<f8")
        members["state-to-exit-rate.bin"] = Member.of(export.exit_rates, "<f8")
    actions = [] if export.is_chain or export.actions is None else export.actions
    if actions:
        codes = model.pair_action
        if codes.min() == NO_ACTION:  # such a pair gets the empty name
            actions, codes = [*actions, ""], np.where(codes == NO_ACTION, len(actions), codes)
        members["actions/choices/values.bin"] = Member.of(codes, "<u4")
        members["actions/choices/string-mapping.bin"] = Member.of(np.cumsum([0, *map(len, actions)]), "<u8")
        members["actions/choices/strings.bin"] = _text("".join(actions))

    annotations: dict[str, dict[str, Any]] = {}

    def annotate(group: str, name: str, entity: str, kind: dict[str, Any], values: Member) -> None:
        described = annotations.setdefault(group, {})
        key = f"a{len(described)}"  # an identifier is lower case, so the name is the alias
        described[key] = {"alias": name, "applies-to": [entity], "type": kind}
        members[f"annotations/{group}/{key}/{entity}/values.bin"] = values

    for name, mask in export.sets.items():
        if name != INITIAL:
            annotate("aps", name, "states", _BOOL, _bits(mask))
    # PRISM takes the rewards of a chain's choices, and those of a decision process's branches, for zeros.
    for name, reward in export.rewards.items():
        if export.has_rates:  # and Storm those of a CTMC's branches, so what its transitions pay has to accrue
            entity, earned = "states", export.exit_rates * reward.per_pair + export.of_states(reward)
        elif export.is_chain and reward.per_entry is not None:
            entity, earned = "branches", reward.per_entry
        else:
            entity, earned = "states" if export.is_chain else "choices", reward.per_pair
        annotate("rewards", name, entity, _DOUBLE, Member.of(earned, "<f8"))

    index = {
        "format-version": VERSION,
        "format-revision": 0,
        "model-data": {"comment": export.metadata()},
        "file-data": {"tool": "Bellwright"},
        "transition-system": {
            "time": "stochastic" if export.has_rates else "discrete",
            "#players": int(not export.is_chain),
            "#states": model.n_states,
            "#initial-states": int(np.count_nonzero(export.sets[INITIAL])),
            "#choices": model.n_pairs,
            "#choice-actions": len(actions),
            "#branches": export.n_entries,
            "#branch-actions": 0,
            "#observations": 0,
            "branch-probability-type": _DOUBLE,
            **({"exit-rate-type": _DOUBLE} if export.has_rates else {}),
        },
        **({"annotations": annotations} if annotations else {}),
    }
    with atomic_write(path) as temporary:
        pack(temporary, {"index.json": _text(json.dumps(index, indent=1)), **members})


def _bits(mask: Mask) -> Member:
    return Member.of(np.packbits(np.pad(mask, (0, -len(mask) % 64)), bitorder="little"), "u1")


def _text(text: str) -> Member:
    return Member.of(np.frombuffer(text.encode(), np.uint8), "u1")
