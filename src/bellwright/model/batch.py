"""Many models on the same states, one for each draw of uncertain inputs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from itertools import count, islice
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from bellwright.display.text import counted
from bellwright.model.by_step import ByStep, KeptSteps
from bellwright.model.errors import ModelError, placed
from bellwright.model.inputs import is_array, is_frame, is_keyed
from bellwright.model.labels import Labels
from bellwright.model.model import Model, check_model
from bellwright.model.objectives import Objective
from bellwright.runtime.arrays import Vector
from bellwright.runtime.lanes import LANES
from bellwright.runtime.threads import thread_count

if TYPE_CHECKING:
    from bellwright.model.tiles import Tiles

TILED_ENTRIES = 250_000  # a larger model repays a solve of its own, and a tile of it would not fit in any cache
CHUNK_WORK = 1_000_000_000  # products: more would delay a limit or Ctrl-C, and fewer leave more of the time to Python
CHUNK_VALUES = 1_000_000  # over all its draws and states, which bounds the working memory
HELD_MODELS, HELD_ENTRIES = 512, 4_000_000  # the most that a chunk takes from a lazy sequence or a generator

T = TypeVar("T")


class ByDraw(Sequence[T]):
    """A sequence with an item for each draw, which is made when it is asked for."""

    @abstractmethod
    def _draw(self, draw: int) -> T: ...

    @overload
    def __getitem__(self, draw: int) -> T: ...
    @overload
    def __getitem__(self, draw: slice) -> list[T]: ...
    def __getitem__(self, draw: int | slice) -> T | list[T]:
        draws = range(len(self))
        if isinstance(draw, slice):
            return [*map(self._draw, draws[draw])]
        if not -len(draws) <= draw < len(draws):
            raise IndexError(f"there are draws 0 to {len(draws) - 1}, not draw {draw}.")
        return self._draw(draws[draw])


class Batch(ByDraw[Model]):
    """Models on the same states, one for each draw. `from_arrays` makes one from arrays with a `draw` axis.

    `solve`, `evaluate` and `cohort` take it whole. `len(batch)` counts the draws, and `batch[draw]` is a `Model`.
    """

    is_at_hand = True  # whether all its draws are in memory

    @staticmethod
    def of(models: Any) -> Batch:
        """A list of models as a batch. Any other sequence is asked for each model only when that is needed."""
        if isinstance(models, Batch):
            return models
        return Listed(tuple(models) if isinstance(models, list) or not is_indexed(models) else models)

    @property
    def states(self) -> Labels:
        """The states of every draw."""
        return self.outline.states

    @property
    def outline(self) -> Model:
        # One draw, for its labels. Where draws lie side by side, they all have its pairs too.
        return self.model(0)

    @abstractmethod
    def model(self, draw: int) -> Model: ...

    @abstractmethod
    def part(self, start: int, stop: int) -> Batch:
        """These draws, from a multiple of LANES on."""

    @abstractmethod
    def tiles(self, step: int) -> Tiles | None:
        """All draws at this step side by side, if they are small and have the same pairs."""

    @abstractmethod
    def starts(self) -> Vector | None:
        """A row for each draw, or one for all."""

    def turns(self, steps: int) -> Sequence[int]:
        """The steps among the first `steps` at which some draw changes."""
        return range(min(steps, 1))

    def _draw(self, draw: int) -> Model:
        return self.model(draw)

    def __repr__(self) -> str:
        return f"<Batch: {counted(len(self), 'draw')} of {repr(self.outline).removeprefix('<Model: ')}"


class Listed(Batch):
    """A model of its own for each draw."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models, self.is_at_hand = models, False

    def __len__(self) -> int:
        return len(self._models)

    def model(self, draw: int) -> Model:
        return self._models[draw]

    def part(self, start: int, stop: int) -> Batch:
        return Listed([*map(self.model, range(start, stop))])

    def tiles(self, step: int) -> Tiles | None:
        from bellwright.model.tiles import side_by_side

        return side_by_side([model.at(step) for model in self._models])

    def starts(self) -> Vector | None:
        starts = [model.start for model in self._models]
        return None if any(start is None for start in starts) else np.array(starts)

    def turns(self, steps: int) -> Sequence[int]:
        return sorted(set().union(*(model.turns(steps) for model in self._models)))


class Stepped(Batch):
    """A batch for each step. One of a single draw holds for all draws."""

    def __init__(self, steps: Sequence[Batch], outline: Model) -> None:
        self._steps, self._count, self._outline = steps, max(map(len, steps)), outline
        self._turns = [step for step, batch in enumerate(steps) if not step or batch is not steps[step - 1]]

    def __len__(self) -> int:
        return self._count

    @property
    def outline(self) -> Model:
        return self._outline

    def model(self, draw: int) -> Model:
        made = {id(batch): batch.model(min(draw, len(batch) - 1)) for batch in self._distinct}
        return ByStep.of(KeptSteps([made[id(batch)] for batch in self._steps]))

    def part(self, start: int, stop: int) -> Batch:
        parts = {id(batch): batch.part(start, stop) if len(batch) > 1 else batch for batch in self._distinct}
        return Stepped([parts[id(batch)] for batch in self._steps], self._outline)

    def tiles(self, step: int) -> Tiles | None:
        return self._steps[min(step, len(self._steps) - 1)].tiles(0)

    def starts(self) -> Vector | None:
        return self._steps[0].starts()

    def turns(self, steps: int) -> Sequence[int]:
        return [step for step in self._turns if step < steps]

    @property
    def _distinct(self) -> list[Batch]:
        return [self._steps[step] for step in self._turns]


def is_batch(given: object) -> bool:
    """Whether this is meant as several models."""
    if isinstance(given, Batch | Iterator | ValuesView):
        return True
    if isinstance(given, list | tuple):
        return not given or isinstance(given[0], Model)
    return is_indexed(given) and not (
        isinstance(given, Model | str | bytes) or is_array(given) or is_frame(given) or is_keyed(given)
    )


def as_draws(models: Any) -> Batch | Iterator[Model]:
    """What `is_batch` accepts, in the form that `chunks` takes."""
    return Batch.of(models) if is_indexed(models) else iter(models)


def is_indexed(given: object) -> bool:
    return hasattr(given, "__len__") and hasattr(given, "__getitem__")


def tiled_entries(model: Model) -> int | None:
    """How many transitions it has, if they are stored and few enough to lie side by side with those of other draws."""
    if type(model) is not Model:
        return None
    return entries if (entries := model.dynamics.n_transitions) <= TILED_ENTRIES else None


def chunks(models: Batch | Iterable[Model], objective: Objective) -> Iterator[Batch]:
    """The draws in order, as many at a time as are quickly solved for this objective."""
    if isinstance(models, Batch) and models.is_at_hand:
        size = _chunk_size(models.outline, _steps_of(models.outline, objective))
        for start in range(0, len(models), size):
            yield models if size >= len(models) else models.part(start, min(start + size, len(models)))
        return
    each = map(models.model, range(len(models))) if isinstance(models, Batch) else iter(models)
    for first in (fitting := _fitting(each, objective)):
        steps = _steps_of(first, objective)
        entries = (tiled_entries(first.at(0)) or HELD_ENTRIES) * max(len(first.turns(steps or 1)), 1)
        size = min(_chunk_size(first, steps), HELD_MODELS, max(HELD_ENTRIES // entries, 1))
        yield Listed([first, *islice(fitting, size - 1)])


def _steps_of(model: Model, objective: Objective) -> int | None:
    """For how many it is followed, once it is known to be a model that has them."""
    steps = objective.n_steps if getattr(model, "time", None) == "steps" else None
    check_model(model, steps, timed=True)
    return steps


def _chunk_size(model: Model, steps: int | None) -> int:
    n_states = model.n_states
    entries = tiled_entries(model.at(0)) or TILED_ENTRIES
    work = (entries + n_states) * (10 if steps is None else steps + 1) + (n_states**3 if steps is None else 0)
    least = LANES * thread_count()
    return max(min(CHUNK_WORK // work, CHUNK_VALUES // n_states) // least, 1) * least


def _fitting(models: Iterator[Any], objective: Objective) -> Iterator[Model]:
    """The models, each checked as it comes. Whatever goes wrong in making one has a note of its draw."""
    states = None
    for draw in count():
        try:
            model = next(models)
            _steps_of(model, objective)
        except StopIteration:
            if not draw:
                raise ModelError(
                    "a batch needs one draw at least. A generator can be gone through only once."
                ) from None
            return
        except ModelError as error:
            raise placed(f"draw {draw}: ", error) from error
        except Exception as error:
            error.add_note(f"This was draw {draw}.")
            raise
        if model.is_part:
            raise ModelError(f"draw {draw} is one rank's part of a model, but a batch needs whole ones.")
        states = states or model.states
        if model.states is not states and model.states != states:
            raise ModelError(
                f"draw {draw} has the states {model.states}, but draw 0 has {states}. "
                "All need the same ones, in the same order."
            )
        yield model
