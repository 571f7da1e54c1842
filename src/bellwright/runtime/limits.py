"""How a long step hears of a time limit and of Ctrl-C."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from bellwright.runtime.arrays import Mask

R = TypeVar("R")

LOOK_SECONDS = 0.05  # between two looks at the limits, while a kernel runs
ENTRIES_PER_ROUND = 30_000_000  # a round reads about this much at most, so that limits and progress stay prompt
ENTRIES_PER_CALL = 20  # what even the smallest sweep costs


class OutOfTime(Exception):
    """Ends a round that is no use half done, once `seconds_left` is 0. The driver goes on with the bounds it has."""


class Limits(Protocol):
    def seconds_left(self) -> float:
        """0 once the work has to end. Asking also shows progress. Each rank answers for itself."""


class Unlimited:
    def seconds_left(self) -> float:
        return math.inf


UNLIMITED = Unlimited()


def most_sweeps(entries: int) -> int:
    """How many sweeps of so many entries fit in one round."""
    return max(1, ENTRIES_PER_ROUND // (entries + ENTRIES_PER_CALL))


def stoppably(call: Callable[[Mask], R], limits: Limits, *, is_long: bool) -> R:
    """Call a kernel that gives up once the one entry of its argument is true, as a limit or a signal makes it.

    Python handles no signal within a kernel, so a long one runs on another thread while this one watches.
    """
    stop = np.zeros(1, np.bool_)
    if not is_long:
        return call(stop)
    from concurrent.futures import Future, wait

    future: Future[R] = Future()

    def work() -> None:
        try:
            future.set_result(call(stop))
        except BaseException as error:
            future.set_exception(error)

    stop[0] = not limits.seconds_left()
    try:
        try:
            threading.Thread(target=work, name="bellwright").start()
        except RuntimeError:  # the system allows no more threads, or Python is exiting
            return call(stop)
        while not future.done() and limits.seconds_left():
            wait([future], LOOK_SECONDS)
    finally:
        stop[0] = True
    return future.result()
