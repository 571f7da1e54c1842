"""What `markov_test` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bellwright.runtime.messages import Option

if TYPE_CHECKING:
    import pandas as pd

MEMORY, NO_MEMORY, TOO_LITTLE = "memory found", "none found", "too little data"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkovTest:
    """Whether the next state depends on earlier history once the present state and action are known."""

    verdict: str  # "memory found", "none found" or "too little data"
    p_value: float  # the chance of so much apparent memory in a process that has none
    clue: str  # the part of the past that tells most, such as "the previous state"
    effect: float  # what that tells about the next state, in bits per step, beyond chance
    contexts: pd.DataFrame  # where it tells most: there `next_state` follows `after` with this `share`, not the `usual`
    best_order: int  # the order that predicts held-out episodes best; at 0 not even the present state helps
    held_out_loss: dict[int, float]  # how badly each order predicts them, in bits per step
    pearson: float  # the classical statistic for the previous state, whose chi-square law fails on sparse counts
    degrees_of_freedom: int  # of `pearson`
    steps: int  # how many steps had a past to test
    notes: tuple[str, ...] = ()  # those of the log

    @property
    def has_memory(self) -> bool:
        """Whether the verdict is "memory found"."""
        return self.verdict == MEMORY

    @property
    def summary(self) -> str:
        """The verdict in words."""
        findings = {
            MEMORY: f"{self.clue.capitalize()} tells {self.effect:.2g} bits per step about the next state. Add what "
            "is missing to the state, or make recent history the state with " + Option("order") + ".",
            NO_MEMORY: "Earlier history adds nothing that this log can show.",
            TOO_LITTLE: "Too few histories repeat for memory to show, so this is no evidence either way.",
        }
        p = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        return f"{self.verdict.capitalize()} ({p}). " + findings[self.verdict]

    def __repr__(self) -> str:
        return "\n".join([self.summary, f"Order {self.best_order} predicts held-out episodes best.", *self.notes])
