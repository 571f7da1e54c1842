"""Reading PRISM's explicit files: a .tra file, with labels (.lab), states (.sta) and rewards (.srew, .trew)."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.formats.explicit import Explicit, unsupported
from bellwright.formats.limits import check_size
from bellwright.formats.metadata import INITIAL, Metadata
from bellwright.formats.text.file import TextFile
from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import NameColumn, Tokens, line_error
from bellwright.model import Labels, Model, ModelError, Rows, assemble
from bellwright.model.labels import compact_labels
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, positions

UNMENTIONED_STATES = 100_000  # a header may count so many more states than the transitions could name
RATE_MISS = 0.1  # a chain with a row that misses 1 by more than this may be one of rates
METADATA_SUFFIX = ".bellwright"  # PRISM allows no comment in a .tra or .lab file, so the metadata is a file of its own
REWARD_SUFFIXES = (".srew", ".trew")
_NUMBERS = Syntax.of("#")
_LISTS = Syntax.of("#", separators=":(,)")


def read_prism(path: Path, *, normalize: bool = False) -> Model:
    """Read a chain or a decision process from a .tra file and those of the same name beside it."""
    explicit = _read_transitions(PrismFile(path))
    n_states = len(explicit.first_choice) - 1
    labels = path.with_suffix(".lab")
    explicit.sets = read_sets(labels, n_states) if labels.is_file() else {INITIAL: np.arange(n_states) == 0}
    for number, files in reward_files(path):
        _read_rewards(explicit, number, files)
    metadata = path.with_suffix(METADATA_SUFFIX)
    draft = explicit.draft(
        Metadata.among([metadata.read_text("utf-8-sig", "replace")] if metadata.is_file() else [], metadata)
    )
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


def numbered(path: Path, number: int) -> Path:
    """Such as model2.tra for model.tra."""
    return path.with_stem(f"{path.stem}{number}")


def reward_files(path: Path) -> Iterator[tuple[str, list[Path]]]:
    """The files of each reward, with its number: model.srew and model.trew, or model1.srew and so on."""
    for number in count():
        named = numbered(path, number) if number else path
        files = [file for file in map(named.with_suffix, REWARD_SUFFIXES) if file.is_file()]
        if number and (not files or named.exists()):  # model1.srew may belong to another model, model1.tra
            return
        if files:
            yield str(number or ""), files


class PrismFile(TextFile):
    """Comments, one line of heading, and then lines of tokens."""

    def __init__(self, path: Path, syntax: Syntax = _NUMBERS) -> None:
        super().__init__(path, syntax)
        self.comments: list[str] = []
        for line in self.header():
            self.heading, _, comment = map(str.strip, line.partition("#"))
            self.comments.append(comment)
            if self.heading:
                break
        else:
            raise ModelError(f"{path}: the file is empty but for comments.")
        are_counts = re.fullmatch(r"[0-9]{1,18}(\s+[0-9]{1,18})*", self.heading)
        self.counts = list(map(int, self.heading.split())) if are_counts else []

    def comment(self, pattern: str) -> str:
        """What the pattern's group matches in a comment above the heading, or nothing."""
        return next((match[1] for comment in self.comments if (match := re.fullmatch(pattern, comment))), "")

    def heading_error(self, what: str) -> ModelError:
        """The error for a heading that does not give `what`."""
        return line_error(self.path, self.header_lines, f"the header must give {what}.")

    def check_counts(self, sizes: tuple[int, ...], what: str, n_states: int | None = None) -> None:
        """Check a heading of counts, of which the first is that of the states and the last that of the lines."""
        if len(self.counts) not in sizes:
            raise self.heading_error(what)
        if n_states not in (None, self.counts[0]):
            raise ModelError(f"{self.path}: this is for {self.counts[0]:,} states, but the model has {n_states:,}.")

    def check_total(self, found: int, what: str, position: int = -1) -> None:
        """Check that the file holds as many of something as the count at this position of the heading says."""
        if found != self.counts[position]:
            raise ModelError(
                f"{self.path}: the header counts {self.counts[position]:,} {what}, but the file holds {found:,}. "
                "It may have been cut short."
            )

    def refuse(self, faulty: Mask, lines: Index, cause: str) -> None:
        """Raise an error for the first faulty one of these lines of the body, if there is one."""
        if faulty.any():
            raise self.error(lines[faulty].min(), cause)


def lines_of(tokens: Tokens, least: int, most: int, form: str) -> Index:
    """The first token of each line, which must have so many."""
    first, length = tokens.lines
    tokens.refuse((length < least) | (length > most), first, f"expected '{form}'.")
    return first


def read_sets(path: Path, n_states: int) -> dict[str, Mask]:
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


def read_states(path: Path, n_states: int) -> Labels:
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
