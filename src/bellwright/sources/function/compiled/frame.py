"""How a compiled function is called. Each has the C signature `void f(int64 frame)`, which any kernel can call too.

`frame` is the address of an array of int64 with the entries below. The function is called on `COUNT` inputs, which are
rows of words `STRIDE` words apart. It appends a record to `RECORDS` for each thing that it yields, and after input `i`
sets `OFFSETS[i + 1]` to the number `WRITTEN`. A record is a probability, a successor's number, and any rewards, then
the successor's words unless it is on a grid; until those are looked up, its number is -1. An action's record is
that of a certain outcome whose words are the state's and the action's, and thus an input of `step` or `after`.

That is so for the consumer `Records`. A fold writes none, and works on the words from `TALLY` on. Its inputs are the
actions of the one state at `STATE`.

If `DONE` ends below `COUNT`, then either `WRITTEN` passed `CAPACITY`, or only the interpreter can do the next input.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper
from bellwright.sources.function.functions import Outcomes

MEMORY, INPUTS, STRIDE, COUNT, OFFSETS, RECORDS, CAPACITY, WRITTEN, DONE, STATE, TALLY = range(11)
LARGEST_PROBABILITY, GRID_COUNTS = range(2)  # where `MEMORY` has these; the values that the function refers to follow
MOST_WORDS = 2**28  # a call that yields more is left to the interpreter, where Ctrl-C can end an endless one


class Workspace(NamedTuple):
    """A frame, and the arrays that it points to."""

    frame: Index
    offsets: Index
    records: Vector


class Compiled(NamedTuple):
    """One of the user's functions."""

    entry: Callable[[Any], Any]  # the C function for a consumer, which can be passed to a kernel
    consumer: Any
    memory: Vector
    first_word: int  # the column at which a successor's or an action's words start
    rewards: tuple[str, ...]

    @property
    def code(self) -> Any:
        return self.entry(self.consumer)

    def into(self, kind: type) -> Compiled:
        """The same function with another kind of consumer, which is compiled now unless it has been."""
        self.entry(consumer := kind(**vars(self.consumer)))
        return self._replace(consumer=consumer)

    def workspace(self, inputs: int = 0, records: int = 0) -> Workspace:
        """Room for one thread's calls."""
        frame, width = np.zeros(TALLY + len(self.consumer.tally), np.int64), len(self.consumer.kinds)
        space = Workspace(frame, np.zeros(inputs + 1, np.int64), np.empty((records, width)))
        frame[MEMORY], frame[CAPACITY] = self.memory.ctypes.data, records
        frame[OFFSETS], frame[RECORDS] = space.offsets.ctypes.data, space.records.ctypes.data
        return space

    def filled(self, inputs: Vector, expected: int) -> Workspace | None:
        """With the records of these rows of words, about so many, unless the interpreter is needed."""
        room = expected + expected // 2 + 64
        while room * len(self.consumer.kinds) <= MOST_WORDS:
            space = self.workspace(len(inputs), room)
            written = run(self.code, space.frame, inputs.ctypes.data, inputs.strides[0] // 8, len(inputs))
            if written >= 0:
                return space._replace(records=space.records[:written])
            if space.frame[WRITTEN] <= room:
                break
            room *= 2
        return None

    def __call__(self, inputs: Vector, expected: int) -> Outcomes | None:
        space = self.filled(inputs, expected)
        return space and Outcomes(space.offsets, space.records, self.rewards)


@helper
def run(function: Any, frame: Index, inputs: int, stride: int, count: int) -> int:
    """Call a function on the inputs at an address. Return the number of records, or -1 if it stopped short."""
    frame[INPUTS], frame[STRIDE], frame[COUNT], frame[WRITTEN], frame[DONE] = inputs, stride, count, 0, 0
    function(np.int64(frame.ctypes.data))
    return int(frame[WRITTEN]) if frame[DONE] == count else -1
