"""DRN, Storm's text format: a header of sections such as @type, and then each state with its actions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.formats.explicit import Explicit, pomdp_notes, unsupported
from bellwright.formats.export import Export
from bellwright.formats.limits import check_size
from bellwright.formats.metadata import Metadata
from bellwright.formats.text.file import TextFile
from bellwright.formats.text.lines import Texts, joined, pick, placed, texts, where, write_lines
from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import NameColumn, Tokens, line_error, number_in
from bellwright.model import Model, ModelError, Rows, assemble
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, positions, positions_within, ranges
from bellwright.runtime.files import atomic_write

NO_LABEL = "__NOLABEL__"
_SYNTAX = Syntax.of("//", separators=":,", marks="[]", within_words=True)
# A name such as 1,2 opens like a number, which a comma or a colon ends.
_SPLIT_NAME = re.compile(rb'((?:^|[\r\n])[ \t]*action[ \t]+)([\d+.$-][^\s"]*[,:][^\s"]*)')
_VALUATION = re.compile(rb"[\r\n]//\[")
_SECTIONS = ("@type", "@value_type", "@parameters", "@placeholders", "@reward_models", "@nr_states", "@nr_choices")
_REWARDS = re.compile(rb"(?:^|[\r\n])[ \t]*(?:state|action) +\S+ +(?:{\d+} +|!\S+ +)?\[ *([^]\r\n ][^]\r\n]*)]")


def read_drn(path: Path, *, normalize: bool = False, fully_observed: bool = False) -> Model:
    """Read a chain or a decision process, with its labels as sets."""
    file = _DrnFile(path)
    notes = pomdp_notes(path, fully_observed) if file.head.is_pomdp else ()
    return assemble(file.explicit(notes).draft(Metadata.among(file.head.comments, path)), normalize=normalize)


class _DrnFile(TextFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _SYNTAX, opening=rb"[ \t]*state\s")
        self.head = Header(self)

    def explicit(self, notes: tuple[str, ...]) -> Explicit:
        head, columns = self.head, self.columns(self._parse)
        states, choices, lengths, successors, probabilities, actions, labelled, labels, *rewards = columns
        counts = {"@nr_states": (head.n_states, len(states)), "@nr_choices": (head.n_choices, len(lengths))}
        for section, (stated, found) in counts.items():
            if stated not in (None, found):
                raise ModelError(
                    f"{self.path}: {section} is {stated:,}, but the file holds {found:,}. It may have been cut short."
                )
        if (misplaced := states != np.arange(len(states), dtype=np.int32)).any():
            state = misplaced.argmax()
            raise ModelError(f"{self.path}: state {states[state]} stands where state {state} must.")
        return Explicit(
            path=self.path,
            first_choice=offsets_of(choices),
            rows=Rows(offsets_of(lengths), successors, probabilities),
            is_chain=head.is_chain,
            has_rates=head.has_rates,
            action_names=actions.names,
            choice_name=actions.which,
            sets=self._sets(labelled, labels),
            state_rewards={name: rewards[2 * place] for name, place in head.rewards.items()},
            choice_rewards={name: rewards[2 * place + 1] for name, place in head.rewards.items()},
            notes=notes,
            unread=["the values of the states' variables"] if _VALUATION.search(self.peek()) else [],
            locate=self.locate,
        )

    def items(self, tokens: Tokens) -> Index:
        """The transitions."""
        first, _ = tokens.lines
        return first[~(tokens.are(first, "state") | tokens.are(first, "action"))]

    def _sets(self, labelled: Index, labels: NameColumn) -> dict[str, Mask]:
        check_size(self.path, len(labels.names) * self.head.n_states, f"{len(labels.names):,} labels")
        masks = np.zeros((len(labels.names), self.head.n_states), np.bool_)
        masks[labels.which, labelled] = True
        return dict(zip(labels.names, masks, strict=True))

    def _parse(self, tokens: Tokens) -> list[Index | NameColumn]:
        """The columns that `explicit` unpacks, for some whole states."""
        first, length = tokens.lines
        longer = first[length > 2]
        if (tokens.are(longer, "action") & ~tokens.are(longer + 2, "[")).any():
            tokens = tokens.rewritten(_SPLIT_NAME, rb'\1"\2"')
        if self.head.placeholders:
            tokens.define(self.head.placeholders)
        first, length = tokens.lines
        is_state, is_action = tokens.are(first, "state"), tokens.are(first, "action")
        tokens.refuse(~is_state[:1], first[:1], "@model must be followed by the line of state 0.")
        is_opening = is_state | is_action
        if (malformed := np.where(is_opening, length < 2, length != 2)).any():
            line = malformed.argmax()
            if not is_opening[line] and tokens.are(first[line] + 1, "["):  # older files do not declare a value type
                raise unsupported(self.path, "interval")
            raise tokens.error(first[line], "expected 'state number', 'action name' or 'successor : probability'.")
        transitions, openings = first[~is_opening], positions(is_opening)

        # From here on only the lines of states and actions count. A state's first action needs no line of its own.
        lengths = np.diff(openings, append=len(first)) - 1
        first, ends, is_action = first[openings], (first + length)[openings], is_action[openings]
        state_lines, is_choice = positions(~is_action), is_action | (lengths > 0)
        first_choice = offsets_of(is_choice.view(np.int8))[np.append(state_lines, len(openings))]
        choices = np.diff(first_choice)
        tokens.refuse(choices == 0, first[state_lines], "this state has no transitions.")
        states = tokens.indices(first[state_lines] + 1, self.head.n_states, "a state")

        after_name = first + 2
        if self.head.is_pomdp or self.head.has_rates:  # an observation, or the sum of the rates
            is_skipped = np.array([*(word[:1] == ("{" if self.head.is_pomdp else "!") for word in tokens.words), False])
            after_name += (after_name < ends) & is_skipped[tokens.codes.take(after_name, mode="clip").clip(-1)]
        rewards, rest = self._rewards(tokens, after_name, ends)
        tokens.refuse(is_action & (rest < ends), first, "only [rewards] may follow an action's name.")
        labelled, labels = _labels(tokens, rest[state_lines], ends[state_lines])
        return [
            states,
            choices,
            lengths[is_choice].astype(np.int32),
            tokens.indices(transitions, self.head.n_states, "a successor"),
            tokens.floats(transitions + 1, "a probability"),
            _actions(tokens, first[is_choice] + 1, is_action[is_choice], first_choice),
            states[labelled],
            labels,
            *(part for r in rewards for part in (r[state_lines], np.where(is_action, r, 0.0)[is_choice])),
        ]

    def _rewards(self, tokens: Tokens, starts: Index, ends: Index) -> tuple[Vector, Index]:
        """The lists in brackets at these tokens, which are zeros where there is none, and the tokens after them."""
        count = len(self.head.rewards)
        is_listed = (starts < ends) & tokens.are(starts, "[")
        opened = starts[is_listed]
        if tokens.are(opened + 1, "[").any():
            raise unsupported(self.path, "interval")
        unclosed = (opened + count + 1 >= ends[is_listed]) | ~tokens.are(opened + count + 1, "]")
        tokens.refuse(unclosed, opened, f"the brackets must hold a number for each of the {count} in @reward_models.")
        rewards = np.zeros((count, len(starts)))
        for position in range(count):
            rewards[position][is_listed] = tokens.floats(opened + 1 + position, "a reward")
        return rewards, starts + is_listed * (count + 2)


def _actions(tokens: Tokens, names: Index, has_line: Mask, first_choice: Index) -> NameColumn:
    """The name of each choice. One that only repeats the choice's position counts as none."""
    is_named = has_line & ~tokens.are(names, NO_LABEL) & ~tokens.are_whole(names, positions_within(first_choice))
    return tokens.names(names[is_named], where=is_named)


def _labels(tokens: Tokens, starts: Index, ends: Index) -> tuple[Index, NameColumn]:
    """For each token between these starts and ends: which of the states has it, and the label that it is."""
    state, labels = owners(offsets_of(ends - starts)), ranges(starts, ends - starts)
    tokens.refuse(tokens.are(labels, "["), labels, "rewards must come right after the state's number.")
    names, which = tokens.names(labels)
    return state, NameColumn(list(map(str, names)), which)


class Header:
    """What the header says, once it is known to be that of a chain or a decision process."""

    def __init__(self, file: TextFile) -> None:
        self._path = file.path
        self.comments: list[str] = []
        self._sections: dict[str, list[str]] = {}
        self._read_sections(file)
        kind = self._kind()
        self.is_chain, self.is_pomdp, self.has_rates = kind in ("DTMC", "CTMC"), kind == "POMDP", kind == "CTMC"
        self.n_states = self._count("@nr_states")
        self.n_choices = self._count("@nr_choices") if "@nr_choices" in self._sections else None
        self.rewards = self._rewards(file.peek())
        definitions = (line.partition(":") for line in self._sections.get("@placeholders", ()))
        self.placeholders = {name.strip(): number_in(value) for name, _, value in definitions}

    def _read_sections(self, file: TextFile) -> None:
        section: list[str] | None = None
        for line in file.header():
            key, _, rest = map(str.strip, line.partition(":"))
            if key == "@model":
                return
            if key.startswith("//"):
                self.comments.append(line.strip().removeprefix("//"))
            elif key in _SECTIONS and key not in self._sections:
                section = self._sections[key] = [rest] if rest else []
            elif key.startswith("@") or (key and section is None):
                cause = f"a DRN header has each of {', '.join(_SECTIONS)} once, and then @model."
                raise line_error(self._path, file.header_lines, cause)
            elif line and section is not None:
                section.append(line)
        raise ModelError(f"{self._path}: there is no line @model, so this is not a DRN file, or it was cut short.")

    def _text(self, section: str) -> str:
        return " ".join(self._sections.get(section, ())).strip()

    def _count(self, section: str) -> int:
        if not (text := self._text(section)).isdecimal() or len(text) > 18 or not int(text):
            raise ModelError(
                f"{self._path}: the header must give {section}, with a count of 1 or more on the next line."
            )
        return int(text)

    def _kind(self) -> str:
        if not (kind := self._text("@type")):
            raise ModelError(f"{self._path}: the header has no @type, which must be DTMC, CTMC or MDP.")
        if kind.upper() not in ("DTMC", "CTMC", "MDP", "POMDP"):
            raise unsupported(self._path, kind[:40])
        if "interval" in self._text("@value_type").lower():
            raise unsupported(self._path, "interval")
        if self._text("@parameters"):
            raise unsupported(self._path, "parametric")
        return kind.upper()

    def _rewards(self, body: bytes) -> dict[str, int]:
        """Each reward's place in the brackets, by its name.

        A reward may have no name, which shows at most as a space. The first brackets tell how many there are.
        """
        line = "".join(self._sections.get("@reward_models", ()))
        count = listed[1].count(b",") + 1 if (listed := _REWARDS.search(body)) else 0
        if count > len(names := line.split()):
            names = re.split("[ \t]", line)[:count] if names else [""] * count
        places = list(range(len(names)))
        if "Exported by prism" in map(str.strip, self.comments):  # which lists its last reward first
            places.reverse()
        is_numbered = names.count("") > 1
        names = [names[place] or f"reward{number if is_numbered else ''}" for number, place in enumerate(places, 1)]
        if len(set(names)) < len(names):
            raise ModelError(f"{self._path}: two rewards have the same name.")
        check_size(self._path, 2 * len(names) * self._path.stat().st_size, f"{len(names):,} rewards")
        return dict(zip(names, places, strict=True))


def write_drn(model: Model, path: Path) -> None:
    """Write a model for Storm. A reward that depends on the successor becomes its mean, as DRN has no such rewards."""
    export = Export(model)
    header = [
        f"// {export.metadata()}",
        f"@type: {'CTMC' if export.has_rates else 'DTMC' if export.is_chain else 'MDP'}",
        "@value_type: double",
        *("@parameters", ""),
        *("@reward_models", " ".join(export.rewards)),
        *("@nr_states", str(model.n_states)),
        *("@nr_choices", str(model.n_pairs)),
        "@model",
    ]
    names = texts([NO_LABEL, *(export.actions or ())])

    def lines(start: int, stop: int) -> Texts:
        span = export.span(start, stop)
        first_pairs = positions(span.choice == 0)
        states = span.state[first_pairs]
        labels: list[Any] = [
            where(marks, f" {name}") for name, mask in export.sets.items() if (marks := mask[states]).any()
        ]
        if export.has_rates:
            accruing = (export.of_states(reward)[states] for reward in export.rewards.values())
            labels[:0] = [" !", export.exit_rates[states], *_listed(accruing)]
        state_lines = placed(joined("state ", states, *labels, "\n"), first_pairs, len(span.state))

        action = span.choice if export.actions is None else pick(names, export.model.pair_action[span.pairs] + 1)
        rewards = _listed(reward.per_pair[span.pairs] for reward in export.rewards.values())
        openings = placed(joined(state_lines, "\taction ", action, *rewards, "\n"), span.first_entry, stop - start)
        return joined(openings, "\t\t", span.successors, " : ", span.probabilities, "\n")

    with atomic_write(path) as temporary:
        write_lines(temporary, header, export.n_entries, lines)


def _listed(rewards: Iterable[Vector]) -> list[Any]:
    """The parts of a list in brackets, unless it is empty."""
    parts = [part for numbers in rewards for part in (", ", numbers)]
    return [" [", *parts[1:], "]"] if parts else []
