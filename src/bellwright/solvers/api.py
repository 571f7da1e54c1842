"""`solve` and `evaluate`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypedDict, Unpack

import numpy as np

from bellwright.model import (
    Discounted,
    Horizon,
    Model,
    ModelError,
    Objective,
    Policy,
    PolicyLike,
    Reach,
    Schedule,
    check_model,
)
from bellwright.operators.devices import operator_for
from bellwright.runtime.arrays import Vector, frozen
from bellwright.runtime.files import PathLike
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.accuracy import widths
from bellwright.solvers.concluding import checked, solution_of
from bellwright.solvers.discounted import solve_discounted
from bellwright.solvers.driver import Progress, Run
from bellwright.solvers.errors import best_effort
from bellwright.solvers.horizon import solve_horizon
from bellwright.solvers.ranks import ALONE, Ranks
from bellwright.solvers.solution import Solution
from bellwright.solvers.task import Answer, Task, process_of, starting_values
from bellwright.solvers.unblur import unblurred

Solver = Callable[[Model, Objective], Solution]
CHECKPOINT_SECONDS = 300.0  # the work that a crash can lose, against the time spent writing


class Options(TypedDict, total=False):
    """What `solve` and `evaluate` both take."""

    method: str
    tol: float | None
    trace: bool
    device: str
    warm_start: Any
    max_rounds: int | None
    time_limit: float | None
    progress: Callable[[Progress], object] | None


def solve(
    model: Model,
    objective: Objective,
    *,
    initial_policy: PolicyLike = None,
    seed: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    comm: Any = None,
    **options: Unpack[Options],
) -> Solution:
    """Find the best policy and its values, with proven bounds.

    - `method` is "auto", "policy_iteration", "value_iteration", "modified_policy_iteration", "gauss_seidel",
      "linear_program", "enumeration" or, for a `Horizon`, "backward_induction".
    - `tol` is how far apart the bounds may be. The default is 1e-6 of each value or of the spread of all values,
      whichever is smaller.
    - `initial_policy` is a policy to start from, `seed` draws one at random, and `warm_start` is values to start
      from: an array, a dict or an earlier `Solution`.
    - `trace=True` keeps each round's values, policy and bounds in `solution.trace`.
    - `max_rounds` and `time_limit` stop it after so many rounds or seconds. There is no default limit.
    - `progress` is called as it goes, with a tuple of the `rounds`, the `seconds` and the `gap` so far.
    - `device` is "cpu" or "cuda".
    - `checkpoint` is a file to save to every `checkpoint_every` seconds, and to resume from if it exists.
    - `comm` is an mpi4py communicator to share the work. All its ranks make the same call. A `Part` brings its own.

    It raises `ModelError` if the problem is ill-posed, and `ConvergenceError` if a limit, Ctrl-C or rounding leaves
    the bounds too wide.
    """
    if comm is not None or hasattr(model, "team"):
        saving = {"checkpoint": checkpoint, "checkpoint_every": checkpoint_every}
        return _spread(solve, model, objective, comm, initial_policy=initial_policy, seed=seed, **saving, **options)
    task = task_for(model, objective, **options)
    if initial_policy is not None:
        task.start_policy = Policy.of(model, initial_policy)
    elif seed is not None:
        first_pair = model.dynamics.first_pair
        choice = np.random.default_rng(seed).integers(first_pair[:-1], first_pair[1:], dtype=np.int32)
        task.start_policy = Policy(model, frozen(choice))
    _open_checkpoint(task, objective, checkpoint, checkpoint_every)
    answer = _answer(task, objective)
    return checked(solution_of(model, objective, task, answer, answer.loss if model.has_choices else 0.0), task, answer)


def evaluate(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    comm: Any = None,
    **options: Unpack[Options],
) -> Solution:
    """Find the values of a reward process, or of a given policy, with proven bounds.

    The policy is anything that `Policy.of` takes, or a `Schedule` under a `Horizon`. The options are those of `solve`,
    and the methods are "auto", "direct", "iteration" and "gauss_seidel". The solution's `policy_loss` is worked out
    when it is first read, by solving the model.
    """
    if comm is not None or hasattr(model, "team"):
        saving = {"checkpoint": checkpoint, "checkpoint_every": checkpoint_every}
        solution = _spread(evaluate, model, objective, comm, policy=policy, **saving, **options)
        return (
            solution
            if hasattr(model, "team")
            else replace(solution, loss=loss_of(model, objective, solution.lower, solution.upper))
        )
    task = task_for(model, objective, **options)
    has_steps = isinstance(objective, Horizon) or (isinstance(objective, Reach) and objective.within is not None)
    if isinstance(policy, Schedule) and has_steps:
        given: Policy = policy
        _open_checkpoint(task, objective, checkpoint, checkpoint_every, policy)
        answer = _answer(task, objective, policy)
    else:
        given = task.given = Policy.of(model, policy)
        task.model, task.blur = process_of(given, objective, task.run.ranks)
        _open_checkpoint(task, objective, checkpoint, checkpoint_every)
        answer = _answer(task, objective)
    loss = loss_of(model, objective, answer.lower, answer.upper, partial(solve, device=options.get("device", "cpu")))
    solution = solution_of(model, objective, task, answer._replace(policy=given), loss)
    if solution.trace and not isinstance(given, Schedule):
        solution = replace(solution, trace=tuple(one._replace(policy=given) for one in solution.trace))
    return checked(solution, task, answer)


def loss_of(
    model: Model, objective: Objective, lower: Vector, upper: Vector, solve: Solver = solve
) -> float | Callable[[], float]:
    """The loss of a policy with these bounds, put off until it is asked for since it takes a solve."""
    return partial(_loss, model, objective, lower, upper, solve) if model.has_choices else 0.0


def task_for(
    model: Model,
    objective: Objective,
    *,
    method: str = "auto",
    tol: float | None = None,
    trace: bool = False,
    device: str = "cpu",
    warm_start: Any = None,
    max_rounds: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    ranks: Ranks = ALONE,
) -> Task:
    _check_types(model, objective)
    for name, limit in (("tol", tol), ("max_rounds", max_rounds), ("time_limit", time_limit)):
        if limit is not None and not (isinstance(limit, float | Real) and float(limit) > 0):
            raise ModelError(Option(name, python=name) + f" must be a number above 0, not {limit!r}.")
    run = Run(max_rounds or math.inf, time_limit or math.inf, progress, [] if trace else None, ranks)
    task = Task(model=model, method=method, tol=tol, run=run, operator=ranks.operator or operator_for(device))
    if warm_start is not None:
        task.start_values = starting_values(model.states, warm_start)
    return task


def _spread(solver: Callable[..., Solution], model: Model, objective: Objective, comm: Any, **options: Any) -> Solution:
    from bellwright.solvers.cluster import spread

    _check_types(model, objective)
    return spread(solver, model, objective, comm, options)


def _check_types(model: Model, objective: Objective) -> None:
    check_model(model)
    if not isinstance(objective, Objective):
        raise TypeError(f"an objective such as bw.Discounted(0.99) is needed, not {objective!r}.")


def _open_checkpoint(
    task: Task, objective: Objective, path: PathLike | None, every: float, schedule: Schedule | None = None
) -> None:
    if path is not None:
        from bellwright.solvers.checkpoints import open_checkpoint

        open_checkpoint(task, objective, path, every, schedule)


def _answer(task: Task, objective: Objective, schedule: Schedule | None = None) -> Answer:
    if isinstance(objective, Discounted):
        answer = solve_discounted(task, objective)
        is_blurred = task.blur.rows and not answer.is_accurate and task.run.ranks is ALONE and not task.run.is_over()
        return unblurred(task, objective, answer) if is_blurred else answer
    if isinstance(objective, Horizon):
        return solve_horizon(task, objective, schedule)
    from bellwright.solvers.undiscounted import solve_undiscounted, solve_within

    if schedule is not None and isinstance(objective, Reach):
        return solve_within(task, objective, schedule)
    return solve_undiscounted(task, objective)


def _loss(model: Model, objective: Objective, lower: Vector, upper: Vector, solve: Solver) -> float:
    best = best_effort(solve, model, objective)
    gaps = widths(best.lower, upper) if objective.minimizes(model) else widths(lower, best.upper)
    return float(gaps.max()) * (1 + 4 * UNIT_ROUNDOFF)
