"""What takes the records of a compiled function: a buffer, or a fold that keeps none."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import compile_function
from bellwright.sources.function import folds
from bellwright.sources.function.compiled import frame as slots
from bellwright.sources.function.compiled.frame import TALLY
from bellwright.sources.function.compiled.machine import F64, I64, Value, Writer
from bellwright.sources.function.folds import Counts, Extremes, Sums
from bellwright.sources.function.functions import REWARDS, SUCCESSOR

_NOTHING = Value(F64(0), types.float64)


@dataclass(frozen=True)
class Frame:
    """Writes machine code that works on the words of a frame."""

    writer: Writer
    words: Any
    elements: list[Any]  # the type of each

    def __getitem__(self, slot: int) -> Any:
        return self.writer.builder.load(self._pointer(slot))

    def __setitem__(self, slot: int, word: Any) -> None:
        self.writer.builder.store(word, self._pointer(slot))

    def _pointer(self, slot: int) -> Any:
        return self.writer.pointer(self.words, slot, self.elements[slot])

    def add(self, slot: int, term: Any) -> None:
        builder = self.writer.builder
        self[slot] = (builder.fadd if term.type == F64 else builder.add)(self[slot], term)

    def require(self, condition: Any) -> None:
        """In `take`, leave the input to the interpreter unless this holds."""
        with cgutils.if_unlikely(self.writer.builder, self.writer.builder.not_(condition)):
            self.writer.builder.ret(cgutils.false_bit)

    def require_few(self, count: Any) -> None:
        """The same for records that are not written, since only the interpreter can stop an endless function."""
        self.require(self.writer.builder.icmp_signed("<=", count, I64(slots.MOST_WORDS)))

    def result(self, step: Any, *arguments: Value) -> Value:
        """That of a helper which raises nothing."""
        return self.writer.attempt(_compiled(step), *arguments)[1]

    def numbers(self, first: int, like: tuple[float, ...]) -> Value:
        """The named tuple that starts at a slot."""
        kind, numbers = numba.typeof(like), [self[first + i] for i in range(len(like))]
        return Value(self.writer.context.make_tuple(self.writer.builder, kind, numbers), kind)

    def update(self, first: int, like: tuple[float, ...], step: Any, *arguments: Value) -> None:
        """Replace it by `step` of it."""
        after = self.result(step, self.numbers(first, like), *arguments)
        for slot, number in enumerate(self.writer.parts(after), first):
            self[slot] = number.code

    def rehash(self, slot: int, step: Any, *arguments: Value) -> None:
        self[slot] = self.result(step, Value(self[slot], types.uint64), *arguments).code


@cache
def _compiled(step: Any) -> Any:
    return compile_function(step, on_disk=True, forceinline=True)


@dataclass(frozen=True)
class Consumer(ABC):
    """Writes the machine code of its steps."""

    kinds: tuple[Any, ...]  # of a record's words
    state_width: int
    n_rewards: int = 0

    @property
    def tally(self) -> list[Any]:
        """The types of the words that it has in the frame for itself."""
        return []

    def begin(self, frame: Frame) -> None:  # noqa: B027
        """Before the first input."""

    @abstractmethod
    def inputs(self, frame: Frame, row: Any) -> tuple[Any, Any]:
        """The addresses of the state's words and of the action's, given that of an input."""

    @abstractmethod
    def take(self, frame: Frame, record: list[Value]) -> None: ...

    @abstractmethod
    def finish(self, frame: Frame) -> None:
        """After each input."""


class Records(Consumer):
    """Appends each record to the buffer. Each input is a row of a state's words and then an action's."""

    def inputs(self, frame: Frame, row: Any) -> tuple[Any, Any]:
        return row, frame.writer.moved(row, I64(1), self.state_width)

    def take(self, frame: Frame, record: list[Value]) -> None:
        writer, builder, written = frame.writer, frame.writer.builder, frame[slots.WRITTEN]
        words, fits = (
            [writer.cast(word, types.float64) for word in record],
            builder.icmp_signed("<", written, frame[slots.CAPACITY]),
        )
        for column in range(REWARDS, REWARDS + self.n_rewards):
            words[column] = builder.fadd(words[column], F64(0))  # a whole 0 that became a float may have got a sign
            fits = builder.and_(fits, builder.fcmp_ordered("ord", words[column], words[column]))
        frame.add(slots.WRITTEN, I64(1))
        frame.require(fits)
        address = writer.moved(frame[slots.RECORDS], written, len(record))
        for column, word in enumerate(words):
            builder.store(word, writer.pointer(address, column))

    def finish(self, frame: Frame) -> None:
        offset = frame.writer.pointer(frame[slots.OFFSETS], frame[slots.DONE], I64)
        frame.writer.builder.store(frame[slots.WRITTEN], offset)


class Actions(Records):
    """Appends a record for each action, as that of a certain outcome whose successor has no number yet."""

    def take(self, frame: Frame, record: list[Value]) -> None:
        builder, (chance, count, *words) = frame.writer.builder, record
        with cgutils.for_range(builder, count.code) as loop:
            if words and words[-1].is_whole:
                words[-1] = Value(builder.add(words[-1].code, loop.index), types.int64)
            super().take(frame, [chance, Value(I64(-1), types.int64), *words])


class Runs(Records):
    """Keeps only the first of a state's actions that count up by 1 in their last word.

    In place of its probability it has the number of actions before it. The tally starts with the number of all.
    """

    _TAKEN, _IS_OPEN, _EXPECTED = range(TALLY, TALLY + 3)

    @property
    def tally(self) -> list[Any]:
        return [I64] * (2 + len(self.kinds) - REWARDS - self.state_width)

    def take(self, frame: Frame, record: list[Value]) -> None:
        builder, count, action = frame.writer.builder, record[SUCCESSOR].code, record[REWARDS + self.state_width :]
        goes_on = builder.trunc(frame[self._IS_OPEN], cgutils.bool_t)
        if action and all(word.is_whole for word in action):
            for slot, word in enumerate(action, self._EXPECTED):
                goes_on = builder.and_(goes_on, builder.icmp_signed("==", word.code, frame[slot]))
                frame[slot] = word.code
            frame.add(slot, count)
            frame[self._IS_OPEN] = I64(1)
        with cgutils.if_unlikely(builder, builder.not_(goes_on)):
            super().take(frame, [Value(frame[self._TAKEN], types.int64), *record[1:]])
        frame.add(self._TAKEN, count)
        frame.require_few(frame[self._TAKEN])

    def finish(self, frame: Frame) -> None:
        frame[self._IS_OPEN] = I64(0)
        super().finish(frame)


class Fold(Consumer):
    """Takes the outcomes of one state's pairs into the tally. The inputs are the words of its actions."""

    def inputs(self, frame: Frame, row: Any) -> tuple[Any, Any]:
        return frame[slots.STATE], row


class Best(Fold):
    """Finds the pair that is worth most: the mean over its outcomes of a sum of rewards and of what lies ahead."""

    _BEST, _SECOND, _PLACE, _TRIED, _AHEAD, _WEIGHTED, _TOTAL, _WEIGHTS = range(TALLY, TALLY + 8)

    @property
    def tally(self) -> list[Any]:
        return [F64, F64, I64, I64, I64] + [F64] * (2 + self.n_rewards)

    def start(self, weights: list[float], ahead: Vector) -> Index:
        tally = np.array([-np.inf, -np.inf, 0, 0, 0, 0, 0, *weights]).view(np.int64)
        tally[self._AHEAD - TALLY] = ahead.ctypes.data
        return tally

    def read(self, tallies: Index) -> tuple[Vector, Index, Vector]:
        """For each state the most that a pair is worth, the place of the first that is, and the second most."""
        return tallies[:, 0].view(np.float64), tallies[:, 2], tallies[:, 1].view(np.float64)

    def begin(self, frame: Frame) -> None:
        frame[self._WEIGHTED] = frame[self._TOTAL] = F64(-0.0)

    def take(self, frame: Frame, record: list[Value]) -> None:
        builder, (probability, successor, *rewards) = frame.writer.builder, (word.code for word in record)
        worth = builder.load(frame.writer.pointer(frame[self._AHEAD], successor))
        for slot, earned in enumerate(rewards, self._WEIGHTS):
            worth = builder.fadd(builder.fmul(frame[slot], earned), worth)
        frame.add(self._WEIGHTED, builder.fmul(probability, worth))
        frame.add(self._TOTAL, probability)

    def finish(self, frame: Frame) -> None:
        builder = frame.writer.builder
        worth = builder.fdiv(frame[self._WEIGHTED], frame[self._TOTAL])
        # Branches, unlike selections, let the processor go on to the next pairs before this one's worth is known.
        with cgutils.if_unlikely(builder, builder.fcmp_ordered(">", worth, frame[self._SECOND])):
            frame[self._SECOND] = worth
            with cgutils.if_likely(builder, builder.fcmp_ordered(">", worth, frame[self._BEST])):
                frame[self._SECOND], frame[self._BEST] = frame[self._BEST], worth
                frame[self._PLACE] = frame[self._TRIED]
        frame.add(self._TRIED, I64(1))
        self.begin(frame)


class Tallies(Fold):
    """The tally is the state's `Counts`, then the hash, the `Extremes` and the `Sums` of each reward."""

    _COUNTS, _FIRST = TALLY, TALLY + len(Counts())
    _EACH = (0.0, *Extremes(), *Sums())

    @property
    def tally(self) -> list[Any]:
        return [I64] * len(Counts()) + [I64, *[F64] * (len(self._EACH) - 1)] * max(self.n_rewards, 1)

    def start(self) -> Index:
        return np.concatenate([Counts(), np.array(self._EACH * max(self.n_rewards, 1)).view(np.int64)])

    def read(self, tallies: Index) -> tuple[Index, Index, Vector]:
        """By state: the hash of each reward, the `Counts`, and the `Extremes` of each reward."""
        counts, rest = np.split(tallies, [len(Counts())], axis=1)
        each = rest.reshape(len(tallies), -1, len(self._EACH))
        return each[:, :, 0].view(np.uint64), counts, each[:, :, 1 : 1 + len(Extremes())].view(np.float64)

    def _places(self) -> list[tuple[Value, int, int, int]]:
        """The number of each reward, and where it has its hash, its `Extremes` and its `Sums`."""
        firsts = enumerate(range(self._FIRST, TALLY + len(self.tally), len(self._EACH)))
        return [(Value(I64(i), types.int64), first, first + 1, first + 1 + len(Extremes())) for i, first in firsts]

    def begin(self, frame: Frame) -> None:
        for *_, sums in self._places():
            for slot, number in enumerate(Sums(), sums):
                frame[slot] = F64(number)

    def take(self, frame: Frame, record: list[Value]) -> None:
        probability, successor, *rewards = record
        frame.require_few(frame[self._COUNTS])
        frame.update(self._COUNTS, Counts(), folds.with_outcome, successor)
        for (reward, digest, _, sums), earned in zip(self._places(), rewards or [_NOTHING], strict=True):
            frame.update(sums, Sums(), folds.with_term, probability, earned)
            frame.rehash(digest, folds.hashed, reward, probability, successor, earned)

    def finish(self, frame: Frame) -> None:
        frame.update(self._COUNTS, Counts(), folds.with_row)
        for reward, digest, extremes, sums in self._places():
            frame.update(extremes, Extremes(), folds.with_sums, frame.numbers(sums, Sums()))
            frame.rehash(digest, folds.hashed_row, reward)
        self.begin(frame)
