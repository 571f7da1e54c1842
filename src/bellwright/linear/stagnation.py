"""Telling that an iteration has stopped making progress."""

import math


class Stagnation:
    """Counts the rounds since a residual, or a gap, last halved."""

    __slots__ = ("milestone", "rounds")

    def __init__(self) -> None:
        self.milestone, self.rounds = math.inf, 0

    def observe(self, size: float) -> int:
        """Note this round's size, and return the count."""
        if size < self.milestone / 2:
            self.milestone, self.rounds = size, 0
        else:
            self.rounds += 1
        return self.rounds
