"""Models from a user's function, which is given whole arrays of draws only if it is seen to mean the same by them."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.explain.probabilistic.parameters import Array, Parameters, Range
from bellwright.explain.probabilistic.study import CHUNK_NUMBERS, Chunk, Study, in_parts, naming_draws, steps_needed
from bellwright.explain.strategies.outcomes import Outcomes
from bellwright.explain.strategies.valuing import Models, Valuer, apart_from_draw, count_draws, named_strategies
from bellwright.model import Model, ModelError
from bellwright.model.batch import Batch
from bellwright.solvers import ConvergenceError, Interrupted

LISTED_DRAWS = 512  # models that were made one by one and are held at once
PROBED_DRAWS = 11  # show cheaply whether a function takes arrays at all; no usual number of states, and prime
CHECKED_DRAWS = 10  # of each chunk, against single calls: more catch more, and each costs a call
AGREEMENT = 1e-9  # arrays may be summed in another order than single numbers, and so round differently


class Values(dict[str, Any]):
    """The parameters, for a function of one argument. It may read them as `p["name"]` or as `p.name`."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self else super().__getattribute__(name)


class Called(Study):
    """A function of the parameters."""

    def __init__(self, build: Callable[..., Any], parameters: Parameters, policies: Any, by_action: bool) -> None:
        self._build, self._parameters = with_one_argument(build, parameters.one(0)), parameters
        self.count, self.notes = parameters.count, []
        self._needs_arrays = False
        given = self._first_call(at_nominal := parameters.at_nominal())
        built = self._models(given)
        if (count := count_draws(built)) > 1:
            raise ModelError(f"for one value of each parameter, the function returns {count:,} draws instead of one.")
        self._shapes = {name: _only(models) for name, models in built.items()}
        models = self._shapes if isinstance(given, Mapping) else next(iter(self._shapes.values()))
        self.nominal = named_strategies(models, policies, by_action=by_action)
        # Policies of one model all have that model.
        self._source = {name: name if isinstance(given, Mapping) else next(iter(built)) for name in self.nominal}
        self._takes_arrays = _has_batches(built) or self._probe(at_nominal.at_nominal(PROBED_DRAWS))

    def chunks(self, valuer: Valuer) -> Iterator[Chunk]:
        return self._chunks(self._parameters, valuer, self.place)

    def place(self, draw: int) -> str:
        return f"draw {draw} ({self._parameters.describe(draw)}): "

    def columns(self) -> dict[str, Array]:
        return self._parameters.columns()

    @property
    def n_ranges(self) -> int:
        return len(self.ranges())

    def ranges(self) -> list[Range]:
        return self._parameters.ranges()

    def one_way(self, valuer: Valuer) -> Outcomes:
        varied = self._parameters.one_way()

        def place(draw: int) -> str:
            return f"at the end of a one-way range ({varied.describe(draw)}): "

        with suppress(ModelError):
            return Outcomes.joined([chunk.outcomes for chunk in self._chunks(varied, valuer, place)])
        # Columns that must sum to 1, say, cannot be moved alone.
        nominal = valuer({name: one.models for name, one in self.nominal.items()}, 1)
        nothing = np.full((len(nominal.names), 1), np.nan)
        blank = [one._replace(values=nothing, lower=nothing, upper=nothing) for one in nominal.quantities]
        parts = [replace(nominal, quantities=blank)] * varied.count
        for draw in range(varied.count):
            with suppress(ModelError):
                parts[draw] = self._singly(varied, [draw], valuer, place).outcomes
        return Outcomes.joined(parts)

    def _first_call(self, nominal: Parameters) -> Any:
        try:
            with naming_draws(range(1), lambda _: f"at the nominal values ({nominal.describe(0)}): "):
                return self._build(nominal.one(0))
        except Exception:
            with suppress(Exception):
                if _has_batches(self._models(given := self._build(nominal.arrays(range(1))))):
                    self._needs_arrays = True
                    return given
            raise

    def _probe(self, parameters: Parameters) -> bool:
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return count_draws(self._models(self._build(parameters.arrays(range(PROBED_DRAWS))))) == PROBED_DRAWS
        return False

    def _chunks(self, parameters: Parameters, valuer: Valuer, place: Callable[[int], str]) -> Iterator[Chunk]:
        steps = steps_needed(self._shapes.values(), next(iter(valuer.objectives.values())))
        leaves = [model.at(step) for model in self._shapes.values() for step in model.turns(steps)]
        dense = sum(model.n_pairs * model.n_states for model in leaves)
        sparse = sum(model.transitions.n_transitions + model.n_states for model in leaves)
        at_once = self._takes_arrays and CHUNK_NUMBERS // dense > CHECKED_DRAWS
        for draws in in_parts(parameters.count, CHUNK_NUMBERS // dense if at_once else parameters.count):
            is_worth_it = at_once and self._takes_arrays and len(draws) > CHECKED_DRAWS
            if is_worth_it and (chunk := self._at_once(parameters, draws, valuer, place)):
                yield chunk
                continue
            for part in in_parts(len(draws), min(CHUNK_NUMBERS // sparse, LISTED_DRAWS)):
                yield self._singly(parameters, list(draws[part.start : part.stop]), valuer, place)

    def _at_once(
        self, parameters: Parameters, draws: range, valuer: Valuer, place: Callable[[int], str]
    ) -> Chunk | None:
        """These draws from one call, unless that fails or differs from single calls."""
        try:
            models = self._fitting(self._build(parameters.arrays(draws)))
            if count_draws(models) != len(draws):
                raise ModelError(f"it returns {count_draws(models):,} draws for {len(draws):,}.")
            chunk = Chunk.of(valuer, models, len(draws))
        except Interrupted:
            raise
        except Exception as error:
            position, cause = apart_from_draw(str(error))
            if position is not None and position < len(draws):
                self._singly(parameters, [draws[position]], valuer, place)  # which raises if that draw is at fault
            if isinstance(error, ConvergenceError):
                valuer.series.check(error.solution)
            cause = f"it fails on arrays of draws ({cause.splitlines()[0] if cause else type(error).__name__})"
        else:
            checked = _telling(parameters, draws)
            single = self._singly(parameters, [draws[i] for i in checked], valuer, place)
            if _agree(chunk, checked, single) and _agree_at_best(chunk, checked, single, valuer):
                return chunk
            cause = "on arrays of draws it gives other results than on single ones"
        self._takes_arrays = False
        self.notes.append(f"The function was called for each draw, which is slower, since {cause}.")
        return None

    def _singly(self, parameters: Parameters, draws: list[int], valuer: Valuer, place: Callable[[int], str]) -> Chunk:
        built = []
        for draw in draws:
            arguments = parameters.arrays(range(draw, draw + 1)) if self._needs_arrays else parameters.one(draw)
            try:
                with naming_draws(range(draw, draw + 1), place):
                    built.append(self._fitting(self._build(arguments), singly=True))
            except Exception as error:
                if not isinstance(error, ModelError):
                    error.add_note(f"This was {place(draw).removesuffix(': ')}.")
                raise
        models = {name: Batch.of([one[name] for one in built]) for name in self.nominal}
        with naming_draws(range(len(draws)), lambda position: place(draws[position])):
            return Chunk.of(valuer, models, len(draws))

    def _models(self, given: Any) -> dict[Any, Models]:
        named = named_strategies(given)
        if any(one.policy is not None for one in named.values()):
            raise ModelError("the function must return models. Pass policies=, which then hold in every draw.")
        return {name: one.models for name, one in named.items()}

    def _fitting(self, given: Any, singly: bool = False) -> dict[Any, Models]:
        """The models of each strategy, if they are like the nominal ones."""
        built = self._models(given)
        if built.keys() != self._shapes.keys():
            raise ModelError(f"the strategies are {list(built)}, but at the nominal values {list(self._shapes)}.")
        for name, models in built.items():
            if models.states != (states := self._shapes[name].states):
                raise ModelError(f"the states are {models.states}, but at the nominal values {states}.")
        if singly:
            built = {name: _only(models) for name, models in built.items()}
        return {name: built[source] for name, source in self._source.items()}


def with_one_argument(build: Callable[..., Any], given: Iterable[str]) -> Callable[[dict[str, Any]], Any]:
    """As a function of a dict with these names."""
    names, signature = dict.fromkeys(given), inspect.signature(build)
    try:
        signature.bind(**names)
    except TypeError as error:
        first = next(iter(signature.parameters), None)
        with suppress(TypeError):
            signature.bind(names)
            if first not in names:
                return lambda values: build(Values(values))
        raise ModelError(
            f"the function does not fit the parameters: {error}. It takes {', '.join(signature.parameters) or 'none'}."
        ) from None
    return lambda values: build(**values)


def _has_batches(models: dict[Any, Models]) -> bool:
    return any(isinstance(one, Batch) for one in models.values())


def _only(models: Models) -> Model:
    return models if isinstance(models, Model) else models[0]


def _telling(parameters: Parameters, draws: range) -> list[int]:
    """The positions of the first and the last draw, of two between, and of some at which a parameter is extreme."""
    columns = [
        column[draws.start : draws.stop] for column in parameters.columns().values() if column.dtype.kind in "fiu"
    ]
    extremes = [int(end) for column in columns for end in (column.argmin(), column.argmax())]
    spaced = np.linspace(0, len(draws) - 1, 4).astype(int).tolist()
    return list(dict.fromkeys([*spaced, *np.random.default_rng(0).permutation(extremes).tolist()]))[:CHECKED_DRAWS]


def _agree_at_best(whole: Chunk, positions: list[int], single: Chunk, valuer: Valuer) -> bool:
    """A lone model is solved too, which reads the actions that its nominal policy does not take."""
    (name, models), *others = whole.models.items()
    if others or len(valuer.kinds) > 1 or not isinstance(models, Batch) or not models.outline.has_choices:
        return True
    sample, optimizing = {name: Batch.of([models[i] for i in positions])}, replace(valuer, optimizes=True)
    try:
        ours, theirs = (Chunk.of(optimizing, one, len(positions)) for one in (sample, single.models))
    except ModelError:
        return False
    return _agree(ours, list(range(len(positions))), theirs)


def _agree(whole: Chunk, positions: list[int], single: Chunk) -> bool:
    """Whether the bounds overlap, from the start and from every state."""
    bounds = [
        (ours.lower.T, ours.upper.T, theirs.lower.T, theirs.upper.T)
        for ours, theirs in zip(whole.outcomes.quantities, single.outcomes.quantities, strict=True)
    ]
    for name, solutions in whole.solutions.items():
        for ours, theirs in zip(solutions, single.solutions[name], strict=True):
            bounds.append((np.atleast_2d(ours.lower), np.atleast_2d(ours.upper), theirs.lower, theirs.upper))
    for lower, upper, least, most in bounds:
        lower, upper = (numbers.take(positions, axis=0, mode="clip") for numbers in (lower, upper))
        slack = AGREEMENT * np.nan_to_num(np.abs(most), posinf=0)
        if ((lower > most + slack) | (upper < least - slack)).any():
            return False
    return True
