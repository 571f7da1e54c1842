"""A batch, a chunk at a time: side by side where that can be, and whatever draw is left by a solve of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.tiled import Proven
from bellwright.display.text import counted
from bellwright.linear.dense import DENSE_STATES
from bellwright.linear.elimination.factors import sharing_plans
from bellwright.model import NO_ACTION, Discounted, Labels, Model, ModelError, Objective, Policy
from bellwright.model.batch import Batch, as_draws, chunks
from bellwright.model.by_step import recoded
from bellwright.model.errors import placed
from bellwright.runtime.arrays import Index, Vector, frozen, positions
from bellwright.runtime.messages import Option
from bellwright.solvers.api import check_objective
from bellwright.solvers.batches.result import BatchSolution
from bellwright.solvers.batches.tiled import Task, solve_tiled
from bellwright.solvers.display import at_temperature
from bellwright.solvers.driver import Run, check_positive
from bellwright.solvers.errors import ConvergenceError, Interrupted, best_effort
from bellwright.solvers.series import limits_within
from bellwright.solvers.solution import Solution

# With any other option, or another value of one of these, each draw is solved alone.
PLAIN = {"method": "auto", "device": "cpu", "temperature": 0} | dict.fromkeys(
    ("max_rounds", "warm_start", "initial_policy", "seed", "checkpoint", "comm")
)
SERVED = {"objective", "policy", "tol", "trace", "checkpoint_every"}


@dataclass(frozen=True)
class Request:
    """A call of `solve` or `evaluate`, but for its model and its limits."""

    solver: Callable[..., Solution]
    arguments: dict[str, Any]
    models: Batch | None  # unless they come from a generator

    def __call__(self, draw: int) -> Solution:
        assert self.models is not None
        return best_effort(self.solver, self.models.model(draw), **self.arguments)

    @property
    def is_plain(self) -> bool:
        def is_default(name: str, value: object) -> bool:
            return name in PLAIN and isinstance(value, str | int | float | None) and value == PLAIN[name]

        return all(name in SERVED or is_default(name, value) for name, value in self.arguments.items())


def solve_batch(solver: Callable[..., Solution], models: Any, args: Any, kwargs: Any) -> BatchSolution:
    """What `solver(model, *args, **kwargs)` gives for each of the models."""
    call = inspect.signature(solver).bind(models, *args, **kwargs)
    call.apply_defaults()
    _, *given, (_, options) = call.arguments.items()
    arguments = dict(given) | options
    run = Run.within(arguments.pop("time_limit", None), arguments.pop("progress", None))
    check_objective(arguments["objective"])
    check_positive("tol", arguments.get("tol"))
    if arguments["checkpoint"] is not None:
        raise ModelError(
            "a batch keeps no checkpoint. Solve a part of it at a time, and leave out " + Option("checkpoint") + "."
        )
    if arguments["comm"] is not None:
        raise ModelError("a batch is not spread over ranks. Give each rank draws of its own, and leave out comm.")
    # A draw is solved again when it is asked for, by which time the caller may have changed these.
    arguments = {name: _own_copy(value) for name, value in arguments.items()}
    draws = as_draws(models)
    solving = Solving(Request(solver, arguments, draws if isinstance(draws, Batch) else None), run)
    with run.interruptible(), sharing_plans():
        for chunk in chunks(draws, arguments["objective"]):
            if solving.take(chunk):
                break
    return solving.result()


def _own_copy(value: Any) -> Any:
    return value if isinstance(value, Policy | Solution | Objective) or callable(value) else deepcopy(value)


@dataclass
class Piece:
    """The results of one chunk, of which the first `count` draws are done."""

    proven: Proven
    choices: Index
    starts: Vector | None
    count: int = 0

    @classmethod
    def empty(cls, count: int, chunk: Batch) -> Piece:
        shape = count, len(chunk.states)
        proven = Proven(np.empty(shape), np.empty(shape), np.empty(shape), np.zeros(count, np.bool_))
        return cls(proven, np.full(shape, NO_ACTION, np.int32), chunk.starts())


class Solving:
    """The draws that are done so far."""

    def __init__(self, request: Request, run: Run) -> None:
        self._request, self._run, self._objective = request, run, request.arguments["objective"]
        self._pieces: list[Piece] = []
        self._whole: Piece | None = None
        self._first: Model | None = None
        self._actions = Labels(0, "action")
        self._latest: Solution | None = None
        self._shortfall, self._n_short, self._gap = "", 0, 0.0

    def take(self, chunk: Batch) -> bool:
        """Solve these draws, and say whether a limit has come first."""
        if self._pieces and self._run.is_over():
            return True
        outline, arguments, before = chunk.outline, self._request.arguments, self._run.rounds
        self._first = self._first or outline
        piece = self._room(chunk)
        proven = piece.proven
        if self._request.is_plain and outline.time == "steps":
            task = Task(chunk, "policy" in arguments, arguments.get("policy"), arguments.get("tol"), proven)
            if (pairs := solve_tiled(self._objective, task)) is not None and len(outline.actions):
                piece.choices[:] = self._codes(outline, pairs)
        self._pieces.append(piece)
        for count, draw in enumerate(positions(~proven.is_accurate).tolist()):
            self._advance(piece, draw, before)
            if count and self._run.is_over():
                return True
            self._solve_alone(chunk.model(draw), piece, draw)
            self._advance(piece, draw + 1, before)
            if self._run.stopped:
                return True
        self._advance(piece, len(chunk), before)
        return False

    def result(self) -> BatchSolution:
        """Or the error that carries it."""
        run, first, objective = self._run, self._first, self._objective
        pieces = [piece for piece in self._pieces if piece.count]
        if first is None or not pieces:
            raise KeyboardInterrupt  # nothing else ends a run before its first draw

        count, whole = sum(piece.count for piece in pieces), self._whole

        def joined(part: Callable[[Piece], Any], is_in_place: bool = True) -> Any:
            if whole is not None and is_in_place:
                return frozen(part(whole)[:count])
            parts = [np.broadcast_to(part(piece), piece.choices.shape)[: piece.count] for piece in pieces]
            return frozen(np.concatenate(parts)) if len(parts) > 1 else parts[0]

        has_starts = all(piece.starts is not None for piece in pieces)
        solution = BatchSolution(
            states=first.states,
            action_labels=self._actions,
            objective=objective,
            minimizes=objective.minimizes(first),
            description=at_temperature(objective.describe(first), self._request.arguments.get("temperature", 0)),
            values=joined(lambda piece: piece.proven.values),
            lower=joined(lambda piece: piece.proven.lower),
            upper=joined(lambda piece: piece.proven.upper),
            choices=joined(lambda piece: piece.choices),
            starts=joined(lambda piece: piece.starts, is_in_place=False) if has_starts else None,
            alone=None if self._request.models is None else self._request,
        )
        if run.stopped:
            message = run.stopped + f" after {counted(len(solution), 'draw')}, which this error's solution has."
            raise (Interrupted if run.was_interrupted else ConvergenceError)(message, solution)
        if self._n_short:
            others = f"\n({counted(self._n_short, 'draw')} fell short in all.)" if self._n_short > 1 else ""
            raise ConvergenceError(self._shortfall + others, solution)
        return solution

    def _room(self, chunk: Batch) -> Piece:
        """Where the number of draws is known, their results are written in place, and never joined."""
        if (models := self._request.models) is None:
            return Piece.empty(len(chunk), chunk)
        whole = self._whole = self._whole or Piece.empty(len(models), chunk)
        own = slice(self._run.rounds, self._run.rounds + len(chunk))
        return Piece(Proven._make(array[own] for array in whole.proven), whole.choices[own], chunk.starts())

    def _advance(self, piece: Piece, count: int, before: int) -> None:
        """Progress counts draws as its rounds."""
        done, piece.count, self._run.rounds = slice(piece.count, count), count, before + count
        if self._run.progress and done.start < done.stop:
            bounds = Interval(piece.proven.lower[done].ravel(), piece.proven.upper[done].ravel())
            self._gap = max(self._gap, bounds.gap)
            self._run.report(self._gap)

    def _solve_alone(self, model: Model, piece: Piece, draw: int) -> None:
        """The general path."""
        place, arguments = f"draw {self._run.rounds}: ", self._request.arguments | limits_within(self._run)
        arguments["trace"] = False  # a draw that is asked for has its trace
        if self._request.is_plain and isinstance(self._objective, Discounted) and model.n_states > DENSE_STATES:
            arguments["warm_start"] = self._latest
        try:
            solution = best_effort(self._noting_shortfall, place, model, arguments)
        except ModelError as error:
            raise placed(place, error) from None
        self._latest, (values, lower, upper, _) = solution, piece.proven
        values[draw], lower[draw], upper[draw] = solution.values, solution.lower, solution.upper
        piece.choices[draw] = self._codes(solution.policy.model, solution.policy.choice)

    def _noting_shortfall(self, place: str, model: Model, arguments: dict[str, Any]) -> Solution:
        try:
            return self._request.solver(model, **arguments)
        except ConvergenceError as error:
            if not self._run.is_over():
                self._shortfall, self._n_short = self._shortfall or place + error.args[0], self._n_short + 1
            raise

    def _codes(self, model: Model, pairs: Index) -> Index:
        """Where the actions of these pairs stand among those of all draws so far."""
        if model.actions is self._actions or model.actions == self._actions:
            return model.pair_action[pairs]
        actions = Labels(dict.fromkeys([*self._actions, *model.actions]), "action")
        self._actions = model.actions if actions == model.actions else actions
        return recoded(model.pair_action, model.actions, self._actions)[pairs]
