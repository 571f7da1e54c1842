"""The error for bad or ill-posed input."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import islice
from numbers import Real
from typing import Any

from bellwright.runtime.messages import options_in

LISTED_PROBLEMS = 100  # describing every fault of a huge file would take longer than reading it


class ModelError(ValueError):
    """Bad or ill-posed input. Each of `problems` gives the place, the cause and the way out.

    `options` has the keywords that they offer, each with its `keyword` and any `value` to give it.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems
        self.options = options_in(*problems)

    def __str__(self) -> str:
        first, *others = self.problems
        if not others:
            return first
        count = f"at least {len(others)}" if len(self.problems) >= LISTED_PROBLEMS else len(others)
        return first + f"\n({count} more: this error's .problems lists them.)"


def placed(place: str, error: ModelError) -> ModelError:
    """The error with this text before each of its problems."""
    return ModelError(*(place + problem for problem in error.problems))


def refuse(problems: Iterable[str]) -> None:
    """Raise one error for all of these problems, if there are any."""
    if listed := list(islice(problems, LISTED_PROBLEMS)):
        raise ModelError(*listed)


def check_count(count: Any, what: str, least: int = 1, most: float = 1e18) -> int:
    """A number of steps, episodes or the like, which may be written as 1e6."""
    if not isinstance(count, int | Real) or not least <= count < math.inf or count % 1:  # type: ignore[operator]
        raise ModelError(f"{what} must be a whole number, {least} or more, not {count!r}.")
    if count > most:  # type: ignore[operator]
        raise ModelError(f"{what} can be at most {most:g}.")
    return int(count)  # type: ignore[arg-type]
