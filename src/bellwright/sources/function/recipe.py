"""Building a model from its functions: in the interpreter at first, and compiled once that pays."""

from __future__ import annotations

import copy
import logging
import math
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType, MappingProxyType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from bellwright.model import Labels, Model, ModelError, Reward
from bellwright.model.assemble import rescaling_notes
from bellwright.model.per_state import distribution_over, mask_over
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.garbage import without_collecting
from bellwright.runtime.interrupts import HeldSignals
from bellwright.sources.function.accrual import accruing
from bellwright.sources.function.functions import UNNAMED, Block, Functions, Obstacle, Search
from bellwright.sources.function.search import InterpretedSearch, not_deterministic
from bellwright.sources.function.store import Declined, Store, with_outcomes

if TYPE_CHECKING:
    from bellwright.sources.function.compiled.program import Program
    from bellwright.sources.function.implicit.survey import Survey

COMPILING_SECONDS = 0.6  # about what compiling takes, besides loading Numba, which a solve of that size does anyway
GROWTH = 3  # a search that is still finding states is taken to last so many times as long as it has run
TRANSLATING_SECONDS = 0.02  # what it takes to use functions that were compiled before
QUIET_SECONDS = 1.0  # a shorter search shows no progress, and does not say why it was not compiled
REFRESH_SECONDS = 0.2

# What each `step` has cost in the interpreter, so that a sweep over many middling models is compiled too.
_interpreted_seconds: WeakKeyDictionary[CodeType, float] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that `from_function` was given. A model keeps it as its source."""

    functions: Functions
    first: Sequence[Any]  # the states that the search starts from
    weights: Vector | None  # their probabilities, unless they are equal
    costs: bool | tuple[str, ...]
    sets: Mapping[str, Any]
    per_time: Mapping[str, Any]  # functions, by the name of their reward
    max_states: int
    compile: bool | None
    store: bool | None
    start: Any = None  # one that was given later
    program: Program | None = None  # the compiled functions, with what they refer to as it was then
    has_dropped_outcomes: bool = False
    has_declined: bool = False  # to store its rows, as it is then likely to with other parameters

    def build(self) -> Model:
        try:
            keeper, program = self._explore(stores=self.store is not False and not self.has_declined)
        except Declined:
            keeper = None  # and its rows are let go before the search starts again
        if keeper is None:
            keeper, program = self._explore(stores=False)
        model = self._model(keeper, program)
        weights = np.zeros(model.n_states)
        weights[: len(self.first)] = 1 / len(self.first) if self.weights is None else self.weights
        start = distribution_over(model.states, weights if self.start is None else self.start)
        sets = {name: self._members(name, model.states, program) for name in self.sets}
        source = replace(self, program=program, has_dropped_outcomes=keeper.has_dropped_outcomes)
        source = replace(source, has_declined=program is not None and not isinstance(keeper, Store))
        model = replace(model, start=start, sets=sets).made_by(source)
        if isinstance(keeper, Store) and not self.functions.exogenous:
            return model
        from bellwright.sources.function.implicit.model import CalledFactors, ImplicitModel, StoredFactors

        if isinstance(keeper, Store):
            return ImplicitModel.of(StoredFactors(model, self.functions.exogenous)).made_by(source)
        return ImplicitModel.of(CalledFactors(model, keeper.table, may_store=self.store is None)).made_by(source)

    def with_parameters(self, parameters: Any) -> Model:
        if not self.functions.last_arguments:
            raise ModelError("this model has no parameters. Make it with from_function(..., parameters=...).")
        return replace(self, functions=replace(self.functions, last_arguments=(snapshot(parameters),))).build()

    def restarted(self, start: Any) -> Recipe:
        return replace(self, start=copy.copy(start))

    def with_outcomes(self, model: Model) -> Model:
        if not self.has_dropped_outcomes:
            return model
        if "_outcomes" not in vars(self):
            try:
                vars(self)["_outcomes"] = with_outcomes(model, self._search(self.program))
            except Obstacle:
                raise not_deterministic("states of another kind") from None
        detailed: Model = vars(self)["_outcomes"]
        return detailed

    def _search(self, program: Program | None) -> Search:
        if program is None:
            return InterpretedSearch(self.functions, self.first, self.max_states)
        from bellwright.sources.function.compiled.search import CompiledSearch

        return CompiledSearch(program, self.first, self.max_states, self.program)

    def _keeper(self, search: Search, stores: bool) -> Store | Survey:
        if stores:
            return Store(self.functions, search, may_decline=self.store is None)
        from bellwright.sources.function.implicit.survey import Survey

        return Survey(self.functions, search)

    def _explore(self, *, stores: bool) -> tuple[Store | Survey, Program | None]:
        search = InterpretedSearch(self.functions, self.first, self.max_states)
        store = self._keeper(search, stores)
        code = getattr(self.functions.step, "__code__", None)
        before = _interpreted_seconds.get(code, 0.0) if code else 0.0
        may_compile, obstacle, seconds = self.compile is not False, None, 0.0
        with Progress() as progress:
            while search.explored < len(search.states):
                started, found = time.thread_time(), len(search.states)
                is_trying = self.program is not None and not search.explored
                blocks = search.advance(1) if is_trying else search.advance()
                seconds += time.thread_time() - started
                expected = seconds * len(search.states) / search.explored
                likely = max(expected, GROWTH * seconds) if len(search.states) > found else expected
                pays = likely > max(COMPILING_SECONDS - before, TRANSLATING_SECONDS)
                wanted = self.compile or (pays and search.explored < len(search.states))
                if self.program and is_trying:  # one state may show that other parameters need the same machine code
                    wanted = self.program.suits(search.interpreter, search.rewards)
                if may_compile and wanted:
                    may_compile = False
                    try:
                        return self._compiled(search, stores)
                    except Obstacle as error:
                        if self.compile:
                            raise ModelError(f"the functions cannot be compiled: {error}") from None
                        obstacle = str(error)
                if obstacle and expected > QUIET_SECONDS:
                    progress.clear()
                    logging.getLogger("bellwright").warning("Building in Python, which is slow: %s", obstacle)
                    obstacle = None
                store.add(self._in_range(blocks))
                progress.show(store)
        if code:
            _interpreted_seconds[code] = before + seconds
        return store, None

    def _compiled(self, search: InterpretedSearch, stores: bool) -> tuple[Store | Survey, Program]:
        """Start again in compiled code, which is made for the kinds of state and action that the search has met."""
        with HeldSignals(), without_collecting():  # it loads Numba
            from bellwright.sources.function.compiled.program import Program, Sample, Unforeseen

        sample = Sample.of(search.interpreter, search.rewards)
        while True:
            try:
                program = Program(self.functions, sample)
            except (Obstacle, MemoryError):
                raise
            except Exception as error:  # whatever the translation trips over, the interpreter can still build the model
                raise Obstacle(f"translating them failed with {error!r}") from error
            if code := getattr(self.functions.step, "__code__", None):
                _interpreted_seconds[code] = math.inf
            try:
                return self._run(program, stores), program
            except Unforeseen as unforeseen:
                sample = sample.widened(unforeseen.sample)

    def _run(self, program: Program, stores: bool) -> Store | Survey:
        search = self._search(program)
        store = self._keeper(search, stores)
        with Progress() as progress:
            while store.explored < len(search.states):
                if not store.skim():
                    store.add(self._in_range(search.advance()))
                progress.show(store)
        return store

    def _in_range(self, blocks: list[Block]) -> list[Block]:
        in_range = self.functions.in_range
        return [block._replace(outcomes=in_range(block.outcomes), rows=in_range(block.rows)) for block in blocks]

    def _model(self, store: Store | Survey, program: Program | None) -> Model:
        unnamed, costs = ("cost", None) if self.costs is True else ("reward", self.costs or ())
        model = store.model(unnamed, costs)
        rewards = dict(model.rewards)
        for given, function in self.per_time.items():
            name = unnamed if given == UNNAMED else given
            once = rewards.get(name) or Reward(frozen(np.zeros(model.n_pairs)), None, costs is None or name in costs)
            rewards[name] = replace(once, per_time=accruing(function, model, self.functions, program))
        if unknown := [name for name in costs or () if name not in rewards]:
            raise ModelError(f"costs names {unknown[0]!r}, but the functions give only {list(rewards)}.")
        return replace(
            model, rewards=rewards, notes=model.notes + rescaling_notes(self.functions.exogenous.rescaled_rows)
        )

    def _members(self, name: str, states: Labels, program: Program | None) -> Mask:
        given: Any = self.sets[name]
        try:
            if not callable(given):
                return mask_over(states, given)
            members = program and program.members(given, states)
            if members is None:
                members = np.fromiter((bool(given(one, *self.functions.last_arguments)) for one in states), np.bool_)
            return mask_over(states, members)
        except Exception as error:
            error.add_note(f"This happened in sets[{name!r}].")
            raise


def snapshot(parameters: Any) -> Any:
    """A deep copy with read-only arrays, so that nothing that happens to the original changes a model."""
    copies: dict[int, Any] = {}
    try:
        copied = copy.deepcopy(dict(parameters) if isinstance(parameters, MappingProxyType) else parameters, copies)
    except TypeError as error:
        raise ModelError(f"the parameters cannot be copied: {error}.") from None
    for part in copies.values():
        if isinstance(part, np.ndarray):
            part.setflags(write=False)
    return copied


class Progress:
    """One line on standard error that counts the states, if that is a terminal or a notebook."""

    def __init__(self) -> None:
        is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._due = time.monotonic() + QUIET_SECONDS if is_watched else math.inf
        self._width = 0

    def show(self, store: Store | Survey) -> None:
        if (now := time.monotonic()) >= self._due:
            found = len(store.search.states)
            line = f"exploring: {store.explored:,} of {found:,} states so far, {store.n_pairs:,} pairs"
            self._due, self._width = now + REFRESH_SECONDS, len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
            self._width = 0

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
