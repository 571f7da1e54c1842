"""Running `solve` or `evaluate` on every rank's block, as one solve."""

from __future__ import annotations

import io
import math
import pickle
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Model, ModelError, Objective, Policy
from bellwright.operators.devices import operator_for
from bellwright.operators.mpi import Halo, MpiBellman, Team
from bellwright.runtime.interrupts import HeldCtrlC
from bellwright.runtime.threads import at_most_threads, core_count, own_cores
from bellwright.solvers.cluster.arguments import check_alike, cut_to_block
from bellwright.solvers.cluster.joining import for_sending, joined
from bellwright.solvers.cluster.parts import Part, share_of
from bellwright.solvers.errors import ConvergenceError
from bellwright.solvers.process import process_of
from bellwright.solvers.ranks import Ranks
from bellwright.solvers.solution import Solution

Solver = Callable[..., Solution]


class _Stop(NamedTuple):
    """A `ConvergenceError` without its solution, which is that of one block."""

    kind: type[ConvergenceError]
    message: str


def spread(solver: Solver, model: Model, objective: Objective, comm: Any, options: dict[str, Any]) -> Solution:
    """The solution for a part's own states, or for all states if every rank has the whole model."""
    team = model.team if isinstance(model, Part) else Team(comm)
    # Ctrl-C reaches the ranks at different points, so they only look for it together, after each round.
    with HeldCtrlC() as ctrl_c:
        with team.together():
            if comm is not None and not team.has_same_ranks(Team(comm)):
                raise ModelError("comm is not the communicator that this part was made with. Leave it out.")
            check_alike(team, model, objective, options)
            if model.is_stored:
                part = model if isinstance(model, Part) else share_of(model, team)
                piece, stop = _solve_part(solver, part, *cut_to_block(model, part, objective, options), ctrl_c)
                pieces = [piece] if part is model else team.share(for_sending(piece))
                solution = replace(joined(model, pieces), objective=objective)
            else:
                solution, stop = _solve_on_first(
                    partial(solver, model, objective, **options), model, objective, team, ctrl_c
                )
            if stop is None and ctrl_c.take():
                raise KeyboardInterrupt
        if stop is not None:
            raise stop.kind(stop.message, solution)
    return solution


def _solve_part(
    solver: Solver, part: Part, objective: Objective, options: dict[str, Any], ctrl_c: HeldCtrlC
) -> tuple[Solution, _Stop | None]:
    """Ranks without states stay out of the solve, so that no solver meets an empty vector."""
    everyone, has_states = part.team, part.n_states > 0
    stop = None
    with (
        _sharing_the_machine(everyone) as local_rank,
        everyone.divided(has_states) if everyone.greatest(not has_states) else nullcontext(everyone) as team,
    ):
        if has_states:
            with team.together():
                local, halo = operator_for(options.pop("device", "cpu"), local_rank), Halo(team, part.own, part.ghosts)
                ranks = Ranks(team, part.own.start, part.ghosts, ctrl_c, lambda *block: MpiBellman(local(*block), halo))
                try:
                    solution = solver(part.block, objective, **options, ranks=ranks)
                except ConvergenceError as error:
                    solution, stop = error.solution, _Stop(type(error), str(error))
        else:
            solution = _empty_solution(part, objective)
    reports = everyone.share((solution.method, solution.rounds, stop) if has_states else None)
    method, rounds, stop = next(filter(None, reports))
    # Working out the loss of a given policy would take a solve, which one rank cannot start on its own.
    loss = everyone.greatest(math.inf if callable(solution.loss) else solution.loss)
    return replace(solution, method=method, rounds=rounds, loss=loss), stop


def _solve_on_first(
    solve: Solver, model: Model, objective: Objective, team: Team, ctrl_c: HeldCtrlC
) -> tuple[Solution, _Stop | None]:
    """Without stored rows, the calls of the functions are the work. All ranks share those, and rank 0 does the rest."""
    sent, known = io.BytesIO(), [model, objective]
    with _sharing_the_machine(team):
        if team.rank:
            process_of(model, objective).serve(team)
        else:
            stop = None
            try:
                solution = solve(ranks=Ranks(ctrl_c=ctrl_c, crew=team))
            except ConvergenceError as error:
                solution, stop = error.solution, _Stop(type(error), str(error))
            team.share(None)
            pickler = pickle.Pickler(sent, protocol=5)  # what every rank has, and could not pickle, goes by its place
            pickler.persistent_id = lambda thing: next((i for i, one in enumerate(known) if one is thing), None)  # type: ignore[method-assign]
            pickler.dump((solution, stop))
    unpickler = pickle.Unpickler(io.BytesIO(team.share(sent.getvalue())[0]))
    unpickler.persistent_load = known.__getitem__  # type: ignore[method-assign]
    return unpickler.load()  # type: ignore[no-any-return]


def _empty_solution(part: Part, objective: Objective) -> Solution:
    nothing = np.zeros(0)
    return Solution(
        model=part,
        objective=objective,
        values=nothing,
        lower=nothing,
        upper=nothing,
        policy=Policy(part, np.zeros(0, np.int32)),
        method="",
        rounds=0,
        loss=0.0,
    )


@contextmanager
def _sharing_the_machine(team: Team) -> Iterator[int]:
    """Use no more threads than this rank's share of its cores. Yields its place among the ranks of its machine."""
    host, cores = socket.gethostname(), own_cores()
    places = team.share((host, cores))
    rivals = sum(other == host and bool(theirs & cores) for other, theirs in places)
    with at_most_threads(max(1, core_count() // rivals)):
        yield sum(other == host for other, _ in places[: team.rank])
