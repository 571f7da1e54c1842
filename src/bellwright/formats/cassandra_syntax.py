"""The statements of Cassandra's format: a preamble, and then T:, O: and R: entries, each turned into rules."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellwright.formats.limits import check_size
from bellwright.formats.text.scanner import WHOLE
from bellwright.formats.text.tokens import Tokens
from bellwright.model import Labels, ModelError
from bellwright.model.sums import is_rounded_distribution
from bellwright.runtime.arrays import Index, Vector, offsets_of, owners, positions_within

AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
PREAMBLE = ("discount", "values", "states", "actions", "observations", "start")
KEYWORDS = (*AXES, *PREAMBLE, "include", "exclude", "reward", "cost", "uniform", "identity", "reset")
_REPEATABLE = ("discount", "values")  # the last one counts
ANY, SAME, START = -1, -2, -3  # an index of `*`, and the last index of `identity` and of `reset`
BYTES_PER_ENTRY = 32  # what an entry is charged against the size limit


def statements(tokens: Tokens) -> tuple[Index, Index]:
    """The keyword of each statement, and where the statement ends. A name before a colon has one before it too."""
    is_colon = tokens.codes == tokens.code(":")
    before = np.flatnonzero(is_colon[1:])
    heads = before[~is_colon[before - 1] | (before == 0)]
    heads -= (tokens.are(heads, "include") | tokens.are(heads, "exclude")) & tokens.are(heads - 1, "start")
    if len(tokens) and (not len(heads) or heads[0]):
        raise tokens.error(0, "expected a keyword and a colon, as in 'discount: 0.95'.")
    return heads, np.append(heads[1:], len(tokens))[: len(heads)]


@dataclass
class Preamble:
    """What a file says before its first entry."""

    labels: dict[str, Labels] = field(default_factory=dict)  # of the states, actions and observations
    discount: float | None = None
    is_cost: bool = False
    start: Vector | None = None

    @classmethod
    def read(cls, tokens: Tokens) -> tuple[Preamble, int]:
        """The preamble of the first piece of a file, and how many statements it has."""
        given: dict[str, tuple[int, Index]] = {}  # for each keyword, its token and those of its value
        count = 0
        for head, end in zip(*statements(tokens), strict=True):
            if (keyword := tokens.word(head)) in AXES:
                break
            colon = head + 1 if tokens.are(head + 1, ":") else head + 2  # as in "start include:"
            if keyword not in PREAMBLE or (keyword in given and keyword not in _REPEATABLE):
                raise tokens.error(head, f"the preamble has each of {', '.join(PREAMBLE)} once at most.")
            if end == colon + 1 or tokens.are(np.arange(colon + 1, end), ":").any():
                raise tokens.error(head, f"'{keyword}:' has no value.")
            given[keyword], count = (head, np.arange(colon + 1, end)), count + 1
        if missing := [kind for kind in ("states", "actions") if kind not in given]:
            raise ModelError(f"{tokens.path}: the preamble has no '{missing[0]}:', which must come before any entry.")
        preamble = cls({kind: _labels(tokens, kind, body) for kind, (_, body) in given.items() if kind in AXES["R"]})
        n_actions, n_states, _, n_observations = preamble.shape("R")
        check_size(tokens.path, BYTES_PER_ENTRY * n_states * n_actions, f"{n_states:,} states of {n_actions:,} actions")
        if n_actions * n_states**2 * n_observations >= 2**62:
            raise ModelError(f"{tokens.path}: actions x states x states x observations must be below 2^62.")
        for keyword, (head, body) in given.items():
            preamble._set(tokens, keyword, head, body)
        return preamble, count

    def shape(self, table: str) -> list[int]:
        """The size of each axis, in the order of the file. A decision process has one observation."""
        return [len(self.labels[kind]) if kind in self.labels else 1 for kind in AXES[table]]

    def positions(self, tokens: Tokens, given: Index, kind: str) -> Index:
        """The positions that these names or numbers stand for, or ANY."""
        labels = self.labels.get(kind) or Labels(1, kind[:-1])
        names, which = tokens.names(words := given[tokens.codes[given] >= 0])
        found = np.array([ANY if name == "*" else labels.find(name) for name in names], np.int32)
        for position in np.flatnonzero(found < 0).tolist():
            if (name := names[position]).isdecimal() and len(name) < 10 and int(name) < len(labels):
                found[position] = int(name)
            elif name != "*":
                cause = f"there is no {labels.kind} {name!r}.{labels.suggestion(name)}"
                raise tokens.error(words[which == position][0], cause)
        positions, is_word = np.empty(len(given), np.int32), tokens.codes[given] >= 0
        positions[is_word] = found[which]
        positions[~is_word] = tokens.indices(given[~is_word], len(labels), f"the number of one of the {kind}")
        return positions

    def _set(self, tokens: Tokens, keyword: str, head: int, body: Index) -> None:
        if keyword == "discount":
            self.discount = float(tokens.numbers[body[0]])
            if len(body) > 1 or not 0 <= self.discount <= 1:
                raise tokens.error(head, "the discount must be a number from 0 to 1.")
        elif keyword == "values":
            values = tokens.word(body[0]).lower().removesuffix("s")
            if len(body) > 1 or values not in ("reward", "cost"):
                raise tokens.error(head, "the values must be 'reward' or 'cost'.")
            self.is_cost = values == "cost"
        elif keyword == "start":
            weights = self._start_weights(tokens, head, body)
            if not weights.any():
                raise tokens.error(head, "no state is left to start in.")
            self.start = weights / weights.sum()

    def _start_weights(self, tokens: Tokens, head: int, body: Index) -> Vector:
        """From `uniform`, a probability for each state, or a list of the states to include or exclude."""
        states, numbers, first = self.labels["states"], tokens.numbers[body], tokens.word(body[0])
        weights, is_plain = np.zeros(len(states)), tokens.word(head + 1) == ":"
        if is_plain and len(body) == 1 and first == "uniform" and first not in states:
            return weights + 1
        is_one_state = len(body) == 1 and tokens.codes[body[0]] == WHOLE and numbers[0] < len(states)
        if is_plain and not is_one_state and first not in states and numbers[0] >= 0:
            if len(body) != len(states):
                raise tokens.error(head, f"the start needs a probability for each of {len(states)} states, or a state.")
            if not (((numbers >= 0) & (numbers <= 1)).all() and is_rounded_distribution(numbers)):
                raise tokens.error(head, "the start's probabilities must be from 0 to 1 and sum to 1.")
            return numbers
        listed = self.positions(tokens, body, "states")
        weights[slice(None) if (listed == ANY).any() else listed] = 1
        return 1 - weights if tokens.word(head + 1) == "exclude" else weights


def _labels(tokens: Tokens, kind: str, body: Index) -> Labels:
    if len(body) == 1 and tokens.codes[body[0]] == WHOLE and 0 < tokens.numbers[body[0]] < 2**31:
        return Labels(int(tokens.numbers[body[0]]), kind[:-1])
    if np.array_equal(tokens.numbers[body], np.arange(len(body))) and len(body) > 1:
        return Labels(len(body), kind[:-1])
    is_name = (tokens.codes[body] >= 0) & ~tokens.are(body, "*")
    tokens.refuse(~is_name, body, f"the {kind} must be a count of 1 or more, or names that are not numbers.")
    names, which = tokens.names(body)
    if len(set(names)) < len(body):
        repeated = names[np.bincount(which).argmax()]
        raise tokens.error(body[0], f"the name {repeated!r} is given more than once among the {kind}.")
    return Labels([names[position] for position in which.tolist()], kind[:-1])


def rules_in(tokens: Tokens, heads: Index, ends: Index, table: str, preamble: Preamble) -> list[Index]:
    """The columns of `Rules` for these statements of one table: the indices in the file's order, values and lines."""
    shape = preamble.shape(table)
    # `depth` counts the indices that each statement gives, and `data` is the token after them.
    indices, data, depth = [], heads + 1, np.zeros(len(heads), np.int8)
    for axis, kind in enumerate(AXES[table]):
        is_given = (depth == axis) & (data + 1 < ends) & tokens.are(data, ":")
        indices.append(np.full(len(heads), ANY, np.int32))
        indices[axis][is_given] = preamble.positions(tokens, data[is_given] + 1, kind)
        data, depth = data + 2 * is_given, depth + is_given
    tokens.refuse((depth == 0) | (data == ends) | tokens.are(data, ":"), heads, _expected(table))

    # Each statement gives one rule for all that it covers. A row or a matrix gives 0, and then its other numbers.
    values, counts = np.zeros(len(heads)), ends - data
    is_listed = np.ones(len(heads), np.bool_)
    for word, allowed, last in _keywords(table, shape, depth):
        uses = (counts == 1) & tokens.are(data, word)
        tokens.refuse(uses & ~allowed, heads, f"'{word}' does not fit this entry.")
        values[uses], indices[2][uses], is_listed[uses] = 1 / shape[2], last, False
    needed = np.array([math.prod(shape[axis:]) for axis in range(len(shape) + 1)])[depth]
    if len(wrong := np.flatnonzero(is_listed & (counts != needed))[:1]):
        cause = f"this entry needs {needed[wrong[0]]:,} number(s), and {counts[wrong[0]]:,} follow it."
        raise tokens.error(heads[wrong[0]], cause)
    what, is_single = "a reward" if table == "R" else "a probability", is_listed & (needed == 1)
    values[is_single] = tokens.floats(data[is_single], what)
    lines = tokens.line_of(heads).astype(np.int32)
    if not (is_listed := is_listed & ~is_single).any():
        return [*indices, values, lines]

    # Position 0 is the statement's own rule. The numbers after it that are not 0 fill the axes that it left open.
    statement, position = spread(1 + counts * is_listed)
    source = data[statement] + position - 1
    kept = (position == 0) | (tokens.numbers[source] != 0)
    statement, source, is_number, position = statement[kept], source[kept], position[kept] > 0, position[kept] - 1
    values, lines, depth = values[statement], lines[statement], depth[statement]
    values[is_number], lines[is_number] = tokens.floats(source[is_number], what), tokens.line_of(source[is_number])
    for axis in reversed(range(len(shape))):
        position, index = np.divmod(position, shape[axis])
        indices[axis] = np.where(is_number & (depth <= axis), index, indices[axis][statement]).astype(np.int32)
    return [*indices, values, lines]


def _keywords(table: str, shape: list[int], depth: Index) -> list[tuple[str, Any, int]]:
    """Each word that stands for a row or a matrix, the statements that may use it, and the last index of its rule."""
    if table == "R":
        return []
    return [
        ("uniform", depth < 3, ANY),
        ("identity", (depth == 1) & (shape[1] == shape[2]), SAME),
        ("reset", (depth < 3) & (table == "T"), START),
    ]


def _expected(table: str) -> str:
    indices = " : ".join(kind[:-1] for kind in AXES[table])
    return f"expected '{table}: {indices} number', or fewer indices and then a row or a matrix."


class Rules(NamedTuple):
    """A table, given by rules of which later ones overwrite earlier ones. A cell is its position in C order."""

    shape: tuple[int, ...]  # the state comes first and the action second, so that cells are in the order of pairs
    indices: list[Index]  # of each rule, along each axis
    values: Vector
    lines: Index

    def entries(self, path: Path, start: Vector) -> tuple[Index, Vector, Index]:
        """The cells of a table of probabilities that are not 0, in order, with their values and their rules."""
        cells = self._candidates(path, start)
        rule = self.latest(cells)
        values = self.values[rule]
        if self.indices[2].min(initial=0) < ANY:
            form, last = self.indices[2][rule], cells % self.shape[2]
            values[form == SAME] = (last == cells // (self.shape[1] * self.shape[2]))[form == SAME]
            values[form == START] = start[last[form == START]]
        return (cells, values, rule) if (kept := values != 0).all() else (cells[kept], values[kept], rule[kept])

    def at(self, cells: Index, axes: int) -> Vector:
        """The values in these cells of the first `axes` axes, on which alone the rules depend."""
        cut = self._replace(shape=self.shape[:axes], indices=self.indices[:axes])
        return np.append(self.values, 0.0)[cut.latest(cells)]

    def depends_on(self, axis: int) -> bool:
        """Whether some rule names an index along this axis."""
        return self.shape[axis] > 1 and bool((self.indices[axis] != ANY).any())

    def latest(self, cells: Index) -> Index:
        """The last rule that covers each cell, or -1. Rules with stars in the same places are looked up together."""
        latest = np.full(len(cells), -1)
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        keys, stars = np.zeros(len(self.values), np.int64), np.zeros(len(self.values), np.int8)
        for axis, index in enumerate(self.indices):
            keys += np.maximum(index, 0) * np.int64(strides[axis])
            stars |= (index < 0).view(np.int8) << axis
        for pattern in np.flatnonzero(np.bincount(stars)).tolist():
            rules = np.flatnonzero(stars == pattern)
            rules = rules[np.argsort(keys[rules], kind="stable")]
            wanted, given = cells, keys[rules]
            for axis, (size, stride) in enumerate(zip(self.shape, strides, strict=True)):
                if pattern >> axis & 1:
                    wanted = wanted - cells // stride % size * stride
            position = given.searchsorted(wanted, "right") - 1
            np.maximum(latest, rules[position], out=latest, where=given[position] == wanted)
        return latest

    def _candidates(self, path: Path, start: Vector) -> Index:
        """Every cell to which some rule gives a value other than 0."""
        given, support = self.values != 0, np.flatnonzero(start)
        indices = [index[given] for index in self.indices]

        def widths(axis: int) -> Index:
            return np.select([indices[axis] == ANY, indices[axis] == START], [self.shape[axis], len(support)], 1)

        total = (1.0 * widths(0) * widths(1) * widths(2)).sum()
        check_size(path, BYTES_PER_ENTRY * total, f"the {total:,.0f} probabilities that its entries stand for")
        for axis in range(3):
            if indices[axis].min(initial=0) < 0:
                rule, position = spread(widths(axis))
                indices = [index[rule] for index in indices]
                index = indices[axis]
                position[index == START] = support[position[index == START]]
                indices[axis] = np.select([index >= 0, index == SAME], [index, indices[0]], position)
        cells: Index = np.ravel_multi_index(indices, self.shape)
        cells.sort()
        return cells.compress(np.diff(cells, prepend=-1) != 0)


def spread(counts: Index) -> tuple[Index, Index]:
    """For things that each have so many parts: the thing of each part, and its position within it."""
    offsets = offsets_of(counts)
    return owners(offsets), positions_within(offsets)
