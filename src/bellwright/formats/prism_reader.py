"""Reading PRISM's explicit files: a .tra file, with labels (.lab), states (.sta) and rewards (.srew, .trew)."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellwright.formats.explicit import CHAIN_ACTIONS, Explicit, pomdp_notes, unsupported
from bellwright.formats.limits import check_size
from bellwright.formats.metadata import INITIAL, Metadata
from bellwright.formats.prism_files import METADATA_SUFFIX, PrismFile, SideFiles, lines_of
from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import NameColumn, Tokens, decoded, line_error
from bellwright.model import Labels, Model, ModelError, Rows, assemble
from bellwright.model.labels import compact_labels
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, offsets_of, owners, positions
from bellwright.runtime.messages import Option

UNMENTIONED_STATES = 100_000  # a header may count so many more states than the transitions could name
RATE_MISS = 0.1  # a chain with a row that misses 1 by more than this may be one of rates
_KIND = r"Transitions \((.{1,40})\)"
_ONE_ACTION_EARNS = (
    "{} has one reward for a transition that several actions share. It was paid to one of them, as PRISM's explicit "
    "engine means it. If another engine exported it, it is their mean and this model is wrong: export UMB instead."
)
_LISTS = Syntax.of("#", separators=":(,)")


def read_prism(path: Path, *, normalize: bool = False, fully_observed: bool = False, rates: bool = False) -> Model:
    """Read a chain or a decision process from a .tra file and those of the same name beside it."""
    file, beside = PrismFile(path), SideFiles.of(path)
    _check_kind(file)
    notes = pomdp_notes(path, fully_observed) if len(file.counts) == 4 else ()
    if beside.packed:
        raise ModelError(f"{beside.packed[0]} is part of the model in {path.name}, but is compressed. Unpack it.")
    n_states, initial = file.counts[0], _initial_states(file)
    explicit = _read_transitions(file)
    explicit.notes, explicit.sets = notes, _sets(path, beside.get(".lab"), mask_of(initial, n_states))
    explicit.unread += [unread.name for unread in beside.unread]
    for number, files in beside.rewards().items():
        _read_rewards(explicit, number, files)
    metadata = _metadata(file, beside.get(METADATA_SUFFIX))
    explicit.has_rates = _has_rates(file, metadata, rates)
    draft = explicit.draft(metadata)
    if states := beside.get(".sta"):
        draft = replace(draft, states=_read_states(states, n_states))
    try:
        return assemble(draft, normalize=normalize)
    except ModelError as error:
        with np.errstate(all="ignore"):
            may_be_rates = (abs(explicit.rows.sums(explicit.rows.probabilities) - 1) > RATE_MISS).any()
        if explicit.has_rates or not (explicit.is_chain and may_be_rates):
            raise
        # Rescaling rates would give another chain, so the remedies are left off.
        first, *others = (problem.partition("\n")[0] for problem in error.problems)
        hint = " If these are rates, the model is a continuous-time chain (CTMC): pass " + Option("rates", True) + "."
        raise ModelError(first + hint, *others) from None


def _has_rates(file: PrismFile, metadata: Metadata | None, is_asked: bool) -> bool:
    """The numbers cannot tell, so either a comment or the metadata does, or the user."""
    kind = file.comment(_KIND).upper()
    if metadata is not None:
        kind = "CTMC" if metadata.fields.get("time") == "rates" else "DTMC"
    if is_asked and kind not in ("", "CTMC"):
        raise ModelError(f"{file.path}: the files say that these are probabilities. Leave out " + Option("rates") + ".")
    if (is_asked or kind == "CTMC") and len(file.counts) != 2:
        raise ModelError(f"{file.path}: only a chain's file can hold rates, and this header counts choices too.")
    return is_asked or kind == "CTMC"


def _metadata(transitions: PrismFile, path: Path | None) -> Metadata | None:
    if path is None:
        return None
    metadata = Metadata.among([decoded(path, 1, path.read_bytes())], path)
    if metadata is None:
        raise ModelError(f"{path}: the file is damaged, so which of the rewards are costs is not known.")
    if transitions.comment(_KIND):  # PRISM writes that comment, and Bellwright does not
        raise metadata.outdated(f"is for another model than the one that PRISM has exported as {transitions.path.name}")
    return metadata


def _initial_states(file: PrismFile) -> list[int]:
    """Those of the lines such as `- 1 -` that may follow the header, as if they were transitions from nowhere."""
    initial, n_states = [], file.counts[0]
    dashes = "- " if len(file.counts) == 2 else "- - "
    for line in file.header(opening=rb"[ \t]*-[ \t]"):
        match = re.fullmatch(rf"{dashes}([0-9]{{1,18}}) -(?: [0-9]+)?", " ".join(line.split()))
        if not match or int(match[1]) >= n_states:
            cause = f"expected an initial state from 0 to {n_states - 1}, as in '{dashes}0 -'."
            raise line_error(file.path, file.header_lines, cause)
        initial.append(int(match[1]))
    return initial


def _sets(path: Path, labels: Path | None, initial: Mask) -> dict[str, Mask]:
    """Where neither file has initial states, the model starts in state 0, unless its labels say that it has none."""
    if labels is None:
        return {INITIAL: initial if initial.any() else np.arange(len(initial)) == 0}
    sets = _read_sets(labels, len(initial))
    if initial.any() and not np.array_equal(sets.setdefault(INITIAL, initial), initial):
        raise ModelError(f"{labels}: its initial states are not those of {path.name}. Export both files again.")
    return sets


def _branches(file: PrismFile, tokens: Tokens, what: str) -> tuple[Index, Index, Vector]:
    """For each line of a .tra or .trew file: its state and choice as one key, its successor, and its number."""
    words = "\n".join(tokens.words)
    if re.search(r"^\[", words, re.MULTILINE):
        raise unsupported(file.path, "interval")
    if re.search(r"^[\d.eE+/-]+:\d+$", words, re.MULTILINE):
        raise ModelError(f"{file.path}: this is PRISM's row form. Export the model again without the option 'rows'.")
    n_states, is_chain, least = file.counts[0], len(file.counts) == 2, len(file.counts) + 1
    width = min(least, 4)  # the lines of a POMDP go on with an observation
    first = lines_of(tokens, least, least + 1, f"state {'' if is_chain else 'choice '}successor {what}")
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
    kind = file.comment(_KIND)
    if kind.upper() not in ("", "DTMC", "CTMC", "MDP", "POMDP"):
        raise unsupported(file.path, kind)
    if kind.upper() == "POMDP":
        file.check_counts((4,), "the numbers of states, choices, transitions and observations")
    file.check_counts((2, 3, 4), "the numbers of states, of choices unless it is a chain, and of transitions")
    n_states, n_transitions = file.counts[0], file.counts[:3][-1]
    if not 0 < n_states <= 2 * n_transitions + UNMENTIONED_STATES:
        raise ModelError(f"{file.path}: {n_states:,} states cannot be right for {n_transitions:,} transitions.")


def _read_transitions(file: PrismFile) -> Explicit:
    n_states, is_chain, unread = file.counts[0], len(file.counts) == 2, set[str]()

    def parse(tokens: Tokens) -> list[Index | NameColumn]:
        keys, successors, probabilities = _branches(file, tokens, "probability")
        first, length = tokens.lines
        is_named = length == len(file.counts) + 2
        if is_chain and is_named.any():
            unread.add(CHAIN_ACTIONS)
            is_named[:] = False
        names, which = tokens.names(first[is_named] + len(file.counts) + 1, where=is_named)
        starts = positions((np.diff(keys, prepend=-1) != 0) | (np.diff(which, prepend=-1) != 0))
        lengths = np.diff(starts, append=len(keys)).astype(np.int32)
        return [keys[starts], lengths, NameColumn(names, which[starts]), successors, probabilities]

    # A run is some lines in a row with one choice and action. A choice may have several, and they may be in any order.
    keys, lengths, (names, which), successors, probabilities = file.columns(parse)
    file.check_total(len(successors), "transitions", position=1 if is_chain else 2)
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
        unread=list(unread),
        locate=lambda entries: file.locate(entries if lines is None else lines.take(entries, mode="clip")),
    )


def _read_rewards(explicit: Explicit, number: int, paths: list[Path]) -> None:
    """Add to the model the one reward that these files give."""
    files = [PrismFile(path) for path in paths]
    named = [name for file in files if (name := file.comment(r'Reward structure:? "(.+)"'))]
    if len(set(named)) > 1:
        raise ModelError(
            f"{paths[0]} is for the reward {named[0]!r}, but {paths[1].name} for {named[1]!r}.\n"
            "Number the files of each reward, as in model1.srew and model2.trew, or give both one name to add them up."
        )
    name = named[0] if named else f"reward{number or ''}"
    if name in explicit.state_rewards:
        raise ModelError(f"{paths[0]}: the reward {name!r} is in another file too. Remove the one that is out of date.")
    n_states = len(explicit.first_choice) - 1
    explicit.state_rewards[name] = np.zeros(n_states)
    for file in files:
        if file.path.suffix.lower() == ".srew":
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
    """The reward of each transition."""
    state, choice, first_choice = keys >> 32, keys.astype(np.int32), explicit.first_choice
    unknown = f"{explicit.path.name} has no such transition."
    file.refuse(choice >= np.diff(first_choice)[state], np.arange(len(keys)), unknown)
    given = _keys(first_choice[state] + choice, successors)
    lines = np.argsort(given, kind="stable")
    given, rewards = given[lines], rewards[lines]
    is_repeat = np.diff(given, prepend=-1) == 0

    wanted = _keys(owners(explicit.rows.offsets), explicit.rows.successors)
    position = np.minimum(given.searchsorted(wanted), len(given) - 1)
    is_given = given[position] == wanted
    n_paid = np.bincount(position[is_given], minlength=len(given))  # by each line that is not a repeat
    file.refuse(~is_repeat & (n_paid == 0), lines, unknown)
    earned = np.where(is_given, rewards[position], 0.0)
    if is_repeat.any() or n_paid.max() > 1:
        firsts = positions(~is_repeat)
        n_lines = np.diff(firsts, append=len(given))
        first = np.repeat(firsts, n_lines)
        n_lines = np.repeat(n_lines, n_lines)
        is_spare = n_lines > n_paid[first]
        file.refuse(is_spare & (rewards != rewards[first]), lines, "this transition has another reward too.")
        shared = positions(is_given & (n_paid[position] > 1))
        shared = shared[np.argsort(position[shared], kind="stable")]
        earned[shared] = _shared_rewards(explicit, file, shared, position[shared], _Lines(rewards, n_lines, lines))
    return earned


class _Lines(NamedTuple):
    """The lines of a .trew file, sorted by their transitions."""

    rewards: Vector
    counts: Index  # how many lines have this one's state and successor
    positions: Index  # in the file


def _shared_rewards(explicit: Explicit, file: PrismFile, entries: Index, first: Index, lines: _Lines) -> Vector:
    """The rewards of entries that share a state and a successor, as when a chain has a transition for each action.

    `first` is the first line for each, and rises. The lines go with the entries in order. PRISM leaves out those of
    zeros and names no actions, so where there are too few, it is not known which entries they are for.
    """
    group_start = first.searchsorted(first)
    rank, n_lines = np.arange(len(first)) - group_start, lines.counts[first]
    is_short = n_lines < first.searchsorted(first, "right") - group_start
    is_exported = explicit.is_chain and "Transition rewards" in file.comments
    if not is_exported:  # by the format's definition, one line is for all of them
        is_short &= n_lines > 1
        rank[n_lines == 1] = 0
    probabilities = explicit.rows.probabilities[entries]
    file.refuse(
        is_short & (probabilities != probabilities[group_start]),
        lines.positions[first],
        f"{explicit.path.name} has this transition for several actions, and it is not known which of them earn this. "
        "Export the model as UMB, or give each of them a line, in the same order.",
    )
    if (is_short & (n_lines == 1)).any() and lines.counts.max() == 1:
        explicit.notes += (_ONE_ACTION_EARNS.format(file.path.name),)
    return np.where(rank < n_lines, lines.rewards[first + np.minimum(rank, n_lines - 1)], 0.0)


def _read_sets(path: Path, n_states: int) -> dict[str, Mask]:
    """The labels of a .lab file."""
    file = PrismFile(path, _LISTS)
    declared = re.findall(r'(?:^|\s)([0-9]+)="([^"]*)"', file.heading)
    names = [name for position, (number, name) in enumerate(declared) if number == str(position)]
    if not names or len(set(names)) != file.heading.count('="'):
        raise file.heading_error('distinct labels that count up from 0, as in 0="init" 1="deadlock"')
    check_size(path, len(names) * n_states, f"{len(names):,} labels")
    masks = np.zeros((len(names), n_states), np.bool_)

    def parse(tokens: Tokens) -> tuple[Index, Index]:
        first, length = tokens.lines
        line = owners(offsets_of(length - 1))  # of each token but the first of its line
        labels = tokens.indices(np.arange(len(line)) + line + 1, len(names), "a label")
        return labels, tokens.indices(first, n_states, "a state")[line]

    for members in file.pieces(parse):
        masks[members] = True
    return dict(zip(names, masks, strict=True))


def _read_states(path: Path, n_states: int) -> Labels:
    """The values of the variables in each state, from a .sta file: a tuple, or the value itself if there is one."""
    file = PrismFile(path, _LISTS)
    if not re.fullmatch(r"\(.+\)", file.heading):
        raise file.heading_error("the variables, as in (x,y)")
    width = file.heading.count(",") + 1
    check_size(path, 1000 * width, f"{width:,} variables")

    def parse(tokens: Tokens) -> list[Index | NameColumn]:
        first = lines_of(tokens, width + 1, width + 1, f"state:{file.heading[:60]}")
        return [tokens.numbers[first], *(tokens.names(first + 1 + variable) for variable in range(width))]

    numbers, *variables = file.columns(parse)
    if len(numbers) != n_states:
        raise ModelError(f"{path}: this lists {len(numbers):,} states, but the model has {n_states:,}.")
    file.refuse(numbers != np.arange(n_states), np.arange(n_states), "states must count up from 0.")
    names = list(_values(variables[0]) if width == 1 else zip(*map(_values, variables), strict=True))
    if len(set(names)) < n_states:
        raise ModelError(f"{path}: two states have the same values.")
    return compact_labels(names)


def _values(variable: NameColumn) -> list[Any]:
    values = [{"true": True, "false": False}.get(name, name) for name in variable.names]
    picked: list[Any] = np.array(values, object)[variable.which].tolist()
    return picked
