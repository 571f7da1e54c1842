"""Keeping the garbage collector from going through what is no garbage."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 10_000  # it goes through fewer in a millisecond
COMMAND_OBJECTS = 100_000  # a small command makes fewer in all


@contextmanager
def without_collecting() -> Iterator[None]:
    """For importing and compiling, whose many objects it would go through again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > YOUNG_OBJECTS and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()  # which leaves them in the oldest generation, without a pass through each younger one
            gc.enable()


def collect_seldom() -> None:
    """For a process that is ours alone. On exit, the system takes its memory back quicker than the collector does."""
    gc.set_threshold(COMMAND_OBJECTS)
    atexit.register(gc.freeze)
