"""Where the models of the draws come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from bellwright.explain.probabilistic.parameters import Array, Range
from bellwright.explain.strategies.outcomes import Outcomes
from bellwright.explain.strategies.valuing import Models, Strategy, Valuer, apart_from_draw, outline
from bellwright.model import ModelError, Objective
from bellwright.solvers import ConvergenceError, Interrupted

CHUNK_NUMBERS = 10_000_000  # in the models of one chunk: more take more memory, and fewer more calls


class Chunk(NamedTuple):
    """Some draws, valued. The models and the solutions go by strategy, and the latter then by objective."""

    models: Mapping[Any, Models]
    solutions: Mapping[Any, list[Any]]
    outcomes: Outcomes

    @classmethod
    def of(cls, valuer: Valuer, models: Mapping[Any, Models], count: int) -> Chunk:
        solutions = valuer.solutions(models)
        return cls(models, solutions, valuer.outcomes(solutions, count))


class Study(ABC):
    """Strategies with uncertain inputs."""

    nominal: dict[Any, Strategy]  # each has a single model
    count: int
    notes: list[str]

    @abstractmethod
    def chunks(self, valuer: Valuer) -> Iterator[Chunk]:
        """All draws, in order."""

    @abstractmethod
    def place(self, draw: int) -> str:
        """The opening of a message about one draw."""

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """The draws of each input."""

    @property
    @abstractmethod
    def n_ranges(self) -> int: ...

    @abstractmethod
    def ranges(self) -> list[Range]: ...

    @abstractmethod
    def one_way(self, valuer: Valuer) -> Outcomes:
        """Two draws for each of `ranges`, at its low and its high end. They are NaN where that makes no model."""


@contextmanager
def naming_draws(draws: range, place: Callable[[int], str]) -> Iterator[None]:
    """An error names a draw by its position in a chunk. Name it as the user knows it."""

    def renamed(problem: str) -> str:
        position, rest = apart_from_draw(problem)
        return problem if position is None and len(draws) > 1 else place(draws[position or 0]) + rest

    try:
        yield
    except Interrupted:
        raise
    except ModelError as error:
        raise ModelError(*map(renamed, error.problems)) from None
    except ConvergenceError as error:
        raise ConvergenceError(renamed(error.args[0]), error.solution) from None


def steps_needed(models: Iterable[Models], objectives: Iterable[Objective]) -> int:
    """How far to follow those of the models that change with the step. The others may not count in steps at all."""
    if all(outline(model).is_stationary for model in models):
        return 1
    return max(objective.n_steps or 1 for objective in objectives)


def in_parts(count: int, size: int) -> Iterator[range]:
    return (range(start, min(start + max(size, 1), count)) for start in range(0, count, max(size, 1)))
