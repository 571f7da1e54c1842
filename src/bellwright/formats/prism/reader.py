"""Reading PRISM's explicit files: a .tra file, with labels (.lab), states (.sta) and rewards (.srew, .trew)."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bellwright.formats.annex import INITIAL, Annex
from bellwright.formats.explicit import Explicit, unsupported
from bellwright.formats.prism.files import ANNEX_SUFFIX, PrismFile, lines_of, reward_files
from bellwright.formats.prism.states import read_sets, read_states
from bellwright.formats.text.tokens import NameColumn, Tokens
from bellwright.model import Model, ModelError, Rows, assemble
from bellwright.runtime.arrays import Index, Vector, offsets_of, owners, positions

UNMENTIONED_STATES = 100_000  # a header may count so many more states than the transitions could name
RATE_MISS = 0.1  # a chain with a row that misses 1 by more than this may be one of rates


def read_prism(path: Path, *, normalize: bool = False) -> Model:
    """Read a chain or a decision process from a .tra file and those of the same name beside it."""
    explicit = _read_transitions(PrismFile(path))
    n_states = len(explicit.first_choice) - 1
    labels = path.with_suffix(".lab")
    explicit.sets = read_sets(labels, n_states) if labels.is_file() else {INITIAL: np.arange(n_states) == 0}
    for number, files in reward_files(path):
        _read_rewards(explicit, number, files)
    annex = path.with_suffix(ANNEX_SUFFIX)
    draft = explicit.draft(Annex.among([annex.read_text("utf-8-sig", "replace")] if annex.is_file() else [], annex))
    if (states := path.with_suffix(".sta")).is_file():
        draft = replace(draft, states=read_states(states, n_states))
    try:
        return assemble(draft, normalize=normalize)
    except ModelError as error:
        with np.errstate(all="ignore"):
            may_be_rates = (abs(explicit.rows.sums(explicit.rows.probabilities) - 1) > RATE_MISS).any()
        if not (explicit.is_chain and may_be_rates):
            raise
        hint = " If these are rates, the model is a continuous-time chain (CTMC), which Bellwright does not solve."
        raise ModelError(error.problems[0] + hint, *error.problems[1:]) from None


def _branches(file: PrismFile, tokens: Tokens, what: str) -> tuple[Index, Index, Vector]:
    """For each line of a .tra or .trew file: its state and choice as one key, its successor, and its number."""
    words = "\n".join(tokens.words)
    if re.search(r"^\[", words, re.MULTILINE):
        raise unsupported(file.path, "interval")
    if re.search(r"^[\d.eE+/-]+:\d+$", words, re.MULTILINE):
        raise ModelError(f"{file.path}: this is PRISM's row form. Export the model again without the option 'rows'.")
    n_states, is_chain, width = file.counts[0], len(file.counts) == 2, len(file.counts) + 1
    first = lines_of(tokens, width, width + 1, f"state {'' if is_chain else 'choice '}successor {what}")
    keys = _keys(
        tokens.indices(first, n_states, "a state"),
        0 if is_chain else tokens.indices(first + 1, file.counts[1], "a choice"),
    )
    successors = tokens.indices(first + (width - 2), n_states, "a successor")
    return keys, successors, tokens.floats(first + (width - 1), f"a {what}")


def _keys(major: Index, minor: Index | int) -> Index:
    """Two indices as one number, which sorts as they would."""
    return major.astype(np.int64) << 32 | minor


def _check_kind(file: PrismFile) -> None:
    if file.heading.lower() in ("dtmc", "mdp", "ctmc", "ma"):
        raise ModelError(
            f"{file.path}: this is Storm's older explicit format, not PRISM's.\n"
            "Have Storm export the model as DRN or UMB."
        )
    kind = file.comment(r"Transitions \((.{1,40})\)") or ("POMDP" if len(file.counts) == 4 else "")
    if kind.upper() not in ("", "DTMC", "MDP"):
        raise unsupported(file.path, kind)
    file.check_counts((2, 3), "the numbers of states, of choices unless it is a chain, and of transitions")
    if not 0 < file.counts[0] <= 2 * file.counts[-1] + UNMENTIONED_STATES:
        raise ModelError(f"{file.path}: {file.counts[0]:,} states cannot be right for {file.counts[-1]:,} transitions.")


def _read_transitions(file: PrismFile) -> Explicit:
    _check_kind(file)
    n_states, is_chain = file.counts[0], len(file.counts) == 2

    def parse(tokens: Tokens) -> list[Index | NameColumn]:
        keys, successors, probabilities = _branches(file, tokens, "probability")
        first, length = tokens.lines
        is_named = length == 5  # which no line of a chain is
        names, which = tokens.names(first[is_named] + 4, where=is_named)
        starts = positions((np.diff(keys, prepend=-1) != 0) | (np.diff(which, prepend=-1) != 0))
        lengths = np.diff(starts, append=len(keys)).astype(np.int32)
        return [keys[starts], lengths, NameColumn(names, which[starts]), successors, probabilities]

    # A run is some lines in a row with one choice and action. A choice may have several, and they may be in any order.
    keys, lengths, (names, which), successors, probabilities = file.columns(parse)
    file.check_total(len(successors), "transitions")
    runs, lines = Rows(offsets_of(lengths), successors, probabilities), None
    first_lines = runs.offsets[:-1]
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys, which, first_lines, lines = keys[order], which[order], first_lines[order], runs.entries(order)
        runs = Rows.of(*runs).take(order)
    is_first = np.diff(keys, prepend=-1) != 0
    file.refuse(~is_first & (which != np.roll(which, 1)), first_lines, "all lines of a choice must have one action.")
    starts = positions(is_first)
    state, choice = keys[starts] >> 32, keys[starts].astype(np.int32)
    first_choice = offsets_of(np.bincount(state, minlength=n_states))
    skips = choice != np.arange(len(starts)) - first_choice[state]
    file.refuse(skips, first_lines[starts], "the choices of a state must count up from 0.")
    if not is_chain:
        file.check_total(len(starts), "choices", position=1)
    return Explicit(
        path=file.path,
        first_choice=first_choice,
        rows=runs._replace(offsets=runs.offsets[np.append(starts, len(keys))]),
        is_chain=is_chain,
        action_names=names,
        choice_name=which[starts],
        locate=lambda entries: file.locate(entries if lines is None else lines.take(entries, mode="clip")),
    )


def _read_rewards(explicit: Explicit, number: str, paths: list[Path]) -> None:
    """Add to the model the one reward that these files give."""
    files = [PrismFile(path) for path in paths]
    named = (file.comment(r'Reward structure:? "(.+)"') for file in files)
    name = next(filter(None, named), f"reward{number}")
    if name in explicit.state_rewards:
        raise ModelError(f"{paths[0]}: the reward {name!r} is in another file too. Remove the one that is out of date.")
    n_states = len(explicit.first_choice) - 1
    explicit.state_rewards[name] = np.zeros(n_states)
    for file in files:
        if file.path.suffix == ".srew":
            file.check_counts((2,), "the numbers of states and of rewards", n_states)
            states, rewards = _state_rewards(file)
            explicit.state_rewards[name][states] = rewards
        else:
            file.check_counts((3 - explicit.is_chain,), "the counts of the .tra file, the last of rewards", n_states)
            keys, successors, rewards = file.columns(partial(_branches, file, what="reward"))
            file.check_total(len(keys), "rewards")
            if len(keys):
                explicit.branch_rewards[name] = _branch_rewards(explicit, file, keys, successors, rewards)


def _state_rewards(file: PrismFile) -> tuple[Index, Vector]:
    def parse(tokens: Tokens) -> tuple[Index, Vector]:
        first = lines_of(tokens, 2, 2, "state reward")
        return tokens.indices(first, file.counts[0], "a state"), tokens.floats(first + 1, "a reward")

    states, rewards = file.columns(parse)
    file.check_total(len(states), "rewards")
    file.refuse(np.bincount(states)[states] > 1, np.arange(len(states)), "this state is given twice.")
    return states, rewards


def _branch_rewards(explicit: Explicit, file: PrismFile, keys: Index, successors: Index, rewards: Vector) -> Vector:
    """The reward of each transition. One that a chain lists twice, for two actions, has it both times."""
    state, choice, first_choice = keys >> 32, keys.astype(np.int32), explicit.first_choice
    unknown = f"{explicit.path.name} has no such transition."
    file.refuse(choice >= np.diff(first_choice)[state], np.arange(len(keys)), unknown)
    given = _keys(first_choice[state] + choice, successors)
    lines = np.argsort(given, kind="stable")
    given, rewards = given[lines], rewards[lines]
    is_repeat = np.diff(given, prepend=-1) == 0
    file.refuse(is_repeat & (rewards != np.roll(rewards, 1)), lines, "this transition has another reward too.")

    wanted = _keys(owners(explicit.rows.offsets), explicit.rows.successors)
    position = np.minimum(given.searchsorted(wanted), len(given) - 1)
    is_given = given[position] == wanted
    file.refuse(~is_repeat & (np.bincount(position[is_given], minlength=len(given)) == 0), lines, unknown)
    return np.where(is_given, rewards[position], 0.0)
