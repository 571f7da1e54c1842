"""The search for states in the interpreter, which also makes sure that the functions are deterministic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.sources.function.functions import PROBABILITY, SUCCESSOR, Block, Functions, Outcomes
from bellwright.sources.function.interpreter import interpret, interpreter_of
from bellwright.sources.function.numbering import Numbering

FIRST_BLOCK = 2_000  # outcomes: enough to tell how long a search will take
BLOCK = 30_000  # larger blocks spread their fixed cost no further, and show progress less often
REPEATED_STATES = 8  # of the first block are visited twice, and one of each later block
REPEATED_ROWS = 64  # one in so many states after a decision, at most, is stepped from twice


class InterpretedSearch:
    """Explores one block of states at a time, in Python."""

    def __init__(self, functions: Functions, start: Sequence[Any], max_states: int) -> None:
        self.functions = functions
        self.interpreter = interpreter_of(functions, None if functions.grid else Numbering(start, max_states))
        self.states, self.actions = self.interpreter.states, self.interpreter.actions
        self.decided = self.interpreter.decided
        self.explored = self._rows = self._blocks = 0
        self.rewards: dict[str, None] = {}  # the names so far
        self._waiting = iter(self.states.names)

    def recall(self) -> None:
        return None

    def advance(self, outcomes: int = 0) -> list[Block]:
        """Visit states until they have given so many outcomes, or the usual number."""
        interpreter, states, decided = self.interpreter, self.states, self.interpreter.decided.names
        first, first_row, size = self.explored, self._rows, outcomes or (BLOCK if self._blocks else FIRST_BLOCK)
        self._blocks += not outcomes
        is_full = False
        while not is_full and self.explored < len(states):
            interpreter.visit(next(self._waiting))
            self.explored += 1
            is_full = interpreter.size >= size
            if self.functions.after is not None:
                if is_full or self.explored == len(states):
                    interpreter.catch_up()
                while self._rows < len(decided):
                    interpreter.record_step(interpreter.rows, decided[self._rows])
                    self._rows += 1
        if self.explored == first:
            return []
        block = interpreter.take()
        self.rewards |= dict.fromkeys(block.outcomes.rewards + block.rows.rewards)
        self._repeat(block, first, first_row)
        return [block]

    def _repeat(self, block: Block, first: int, first_row: int) -> None:
        """Refuse functions that give something else when they are called again."""
        own = self.interpreter
        places = range(len(block.counts))
        for place in places[-1:] if first else places[:: -(-len(places) // REPEATED_STATES)]:
            state = self.states.names[first + place]
            again, other = interpret(self.functions, [state])
            pairs = range(block.counts[:place].sum(), block.counts[: place + 1].sum())
            names = [(one.states if self.functions.after is None else one.decided).names for one in (own, other)]
            actions = [own.actions.names[one] for one in block.actions[pairs.start : pairs.stop].tolist() if one >= 0]
            if actions != [other.actions.names[one] for one in again.actions.tolist() if one >= 0]:
                raise not_deterministic(f"other actions for state {state!r}")
            if len(pairs) != len(again.actions) or not _is_repeated(block.outcomes, pairs, again.outcomes, *names):
                raise not_deterministic(f"other outcomes for state {state!r}")
        for place in range(REPEATED_ROWS - 1, len(block.rows.offsets) - 1, REPEATED_ROWS):
            state = own.decided.names[first_row + place]
            again, other = interpret(self.functions, decided=[state])
            if not _is_repeated(block.rows, range(place, place + 1), again.rows, own.states.names, other.states.names):
                raise not_deterministic(f"other outcomes for state {state!r}")


def _is_repeated(
    outcomes: Outcomes, calls: range, again: Outcomes, names: Sequence[Any], names_again: Sequence[Any]
) -> bool:
    offsets = outcomes.offsets[calls.start : calls.stop + 1]
    before = Outcomes(offsets - offsets[0], outcomes.records[offsets[0] : offsets[-1]], outcomes.rewards)
    if not before.agrees_with(again, tolerance=0):
        return False
    possible = before.records[:, PROBABILITY] > 0
    numbers = (one.records[possible, SUCCESSOR].astype(np.int64).tolist() for one in (before, again))
    return all(names[one] == names_again[other] for one, other in set(zip(*numbers, strict=True)))


def not_deterministic(what: str) -> ModelError:
    return ModelError(
        f"the functions gave {what} when they were called again, but they must be deterministic.\n"
        "Yield every outcome with its probability instead of drawing one, and change nothing outside a function. "
        "If a state is an object, make its class a @dataclass(frozen=True)."
    )
