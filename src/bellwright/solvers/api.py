"""`solve` and `evaluate`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import Any, TypedDict, Unpack

import numpy as np

from bellwright.certify import Interval, Tolerance
from bellwright.model import (
    Average,
    Discounted,
    Horizon,
    Model,
    ModelError,
    Objective,
    Policy,
    PolicyLike,
    Reach,
    Schedule,
    Total,
    Until,
    check_model,
)
from bellwright.model.schedule import schedule_for
from bellwright.runtime.arrays import Vector
from bellwright.runtime.files import PathLike
from bellwright.runtime.threads import WORK_PER_THREAD, even_blocks, in_parallel
from bellwright.solvers.batches import over_draws
from bellwright.solvers.discounted import solve_discounted
from bellwright.solvers.driver import Progress, Run, check_positive
from bellwright.solvers.errors import ConvergenceError, Interrupted, best_effort
from bellwright.solvers.horizon import solve_horizon, solve_within
from bellwright.solvers.problem import Answer, Problem, starting_values
from bellwright.solvers.process import Process, ScheduledProcess
from bellwright.solvers.ranks import ALONE, Ranks
from bellwright.solvers.solution import Solution
from bellwright.solvers.stepwise import process_for

CHECKPOINT_SECONDS = 300.0  # the work that a crash can lose, against the time spent writing

ProcessOf = Callable[[Model, Objective, str, Ranks], Process]  # from a device and ranks too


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


@over_draws
def solve(
    model: Model,
    objective: Objective,
    *,
    temperature: float = 0.0,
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
    - `temperature` above 0 makes each maximum a soft one, `temperature * log sum exp(q / temperature)`, for
      `Discounted` and `Horizon`. The result is a `SoftSolution`, with the logit policy.
    - `initial_policy` is a policy to start from, `seed` draws one at random, and `warm_start` is values to start
      from: an array, a dict or an earlier `Solution`.
    - `trace=True` keeps each round's values, policy and bounds in `solution.trace`.
    - `max_rounds` and `time_limit` stop it after so many rounds or seconds. There is no default limit.
    - `progress` is called as it goes, with a tuple of the `rounds`, the `seconds` and the `gap` so far.
    - `device` is "cpu" or "cuda".
    - `checkpoint` is a file to save to every `checkpoint_every` seconds, and to resume from if it exists.
    - `comm` is an mpi4py communicator to share the work. All its ranks make the same call. A `Part` brings its own.

    A `Batch`, or a list, lazy sequence or generator of models on the same states, gives a `BatchSolution`.

    It raises `ModelError` if the problem is ill-posed, and `ConvergenceError` if a limit, Ctrl-C or rounding leaves
    the bounds too wide.
    """
    _check_call(model, objective, temperature=temperature, comm=comm, checkpoint=checkpoint)
    seen_as = _seen_at(temperature, comm is not None or model.is_part, checkpoint)
    if comm is not None or model.is_part:
        saving = {"checkpoint": checkpoint, "checkpoint_every": checkpoint_every}
        return _spread(solve, model, objective, comm, initial_policy=initial_policy, seed=seed, **saving, **options)
    problem = problem_for(model, objective, seen_as, **options)
    if initial_policy is not None:
        problem.start_choice = Policy.of(model, initial_policy).choice
    elif seed is not None:
        first_pair = model.dynamics.first_pair
        problem.start_choice = np.random.default_rng(seed).integers(
            first_pair[:-1], first_pair[1:], dtype=first_pair.dtype
        )
    _open_checkpoint(problem, checkpoint, checkpoint_every)
    return solution_of(problem)


@over_draws
def evaluate(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    temperature: float = 0.0,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    comm: Any = None,
    **options: Unpack[Options],
) -> Solution:
    """Find the values of a reward process, or of a given policy, with proven bounds. Like `solve`, it takes a batch.

    The policy is anything that `Policy.of` takes, or a `Schedule` under a `Horizon`. The options are those of `solve`,
    and the methods are "auto", "direct", "iteration" and "gauss_seidel". The solution's `policy_loss` is worked out
    when it is first read, by solving the model. With a `temperature`, each step also earns that times the entropy of
    the policy's choice.
    """
    _check_call(model, objective, temperature=temperature, comm=comm, checkpoint=checkpoint)
    seen_as = _seen_at(temperature, comm is not None or model.is_part, checkpoint)
    if comm is not None or model.is_part:
        saving = {"checkpoint": checkpoint, "checkpoint_every": checkpoint_every}
        solution = _spread(evaluate, model, objective, comm, policy=policy, **saving, **options)
        interval = Interval(solution.lower, solution.upper)
        return solution if model.is_part else replace(solution, loss=PolicyLoss(model, objective, interval))
    problem = problem_for(model, objective, seen_as, **options)
    follow(problem, policy)
    _open_checkpoint(problem, checkpoint, checkpoint_every)
    return solution_of(problem)


def problem_for(
    model: Model,
    objective: Objective,
    seen_as: ProcessOf = process_for,
    /,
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
    **unknown: object,
) -> Problem:
    """The problem of finding the best policy. `seen_as` makes another process of the model, such as its worst case."""
    check_options(unknown)
    for name, limit in (("tol", tol), ("max_rounds", max_rounds), ("time_limit", time_limit)):
        check_positive(name, limit)
    run = Run(max_rounds or math.inf, time_limit or math.inf, progress, [] if trace else None, ranks)
    sign = objective.sign(model)
    process = seen_as(model, objective, device, ranks).suited_to(method, run)
    return Problem(
        model=model,
        objective=objective,
        sign=sign,
        process=process,
        method=method,
        tolerance=Tolerance(tol, process.temperature or math.inf),
        run=run,
        start_values=None if warm_start is None else sign * starting_values(model.states, warm_start),
        best=partial(_best, seen_as, device),
    )


def follow(problem: Problem, policy: PolicyLike) -> None:
    """Turn it into the problem of evaluating this policy."""
    model, objective = problem.model, problem.objective
    steps, decisions = (objective.n_steps, objective.n_decisions) if model.time == "steps" else (None, None)
    # One for all the steps of a model serves any horizon, as the model does.
    lengths = steps, decisions, getattr(model, "n_steps", None)
    if isinstance(policy, Schedule) and steps is not None and len(policy.steps) not in lengths:
        raise ModelError(f"the policy covers {len(policy.steps)} steps, but the horizon has {steps}.")
    if steps is not None and not (model.is_stationary and objective.is_stationary):
        policy = schedule_for(model, policy, steps, at_end=decisions != steps)
    if isinstance(policy, Schedule) and steps is not None:
        problem.given, problem.process = policy, ScheduledProcess(problem.process, policy)
    else:
        problem.given = Policy.of(model, policy)
        problem.process = problem.process.under(problem.given)


def solution_of(problem: Problem) -> Solution:
    """Have the objective answer it, and give that in the user's terms, or raise the error that carries it."""
    model, objective, run, given = problem.model, problem.objective, problem.run, problem.given
    answer = problem.process.answer(problem, answer_to)
    interval, trace = answer.interval.signed(problem.sign), run.trace or ()
    loss: float | PolicyLoss = answer.loss if model.has_choices else 0.0
    if given is not None:
        loss = PolicyLoss(model, objective, interval, problem.best)
        trace = [one._replace(policy=given) for one in trace] if given.is_stationary else trace
    solution = problem.process.solution(
        model=model,
        objective=objective,
        values=_midpoints(interval) if answer.is_accurate else interval.estimates,
        lower=interval.lower,
        upper=interval.upper,
        policy=answer.policy if given is None else given,
        method=answer.method or problem.techniques.describe(problem.method),
        rounds=run.rounds,
        loss=loss,
        lookahead=answer.lookahead,
        trace=tuple(trace),
        **answer.extras or {},
    )
    if run.was_interrupted or not answer.is_accurate:
        _raise_if_short(solution, problem, answer)
    return solution


@singledispatch
def answer_to(objective: Objective, problem: Problem) -> Answer:
    """Each objective's own reduction."""
    raise TypeError(f"an objective such as bw.Discounted(0.99) is needed, not {objective!r}.")


answer_to.register(Discounted, solve_discounted)
answer_to.register(Horizon, solve_horizon)


# The rest are imported when they are needed, so that a discounted solve starts sooner.


@answer_to.register(Reach)
def _reach(objective: Reach, problem: Problem) -> Answer:
    if objective.within is not None:
        return solve_within(objective, problem)
    from bellwright.solvers.undiscounted.reach import solve_reach

    return solve_reach(objective, problem)


@answer_to.register(Total)
def _total(objective: Total, problem: Problem) -> Answer:
    from bellwright.solvers.undiscounted.total import solve_total

    return solve_total(objective, problem)


@answer_to.register(Until)
def _until(objective: Until, problem: Problem) -> Answer:
    from bellwright.solvers.undiscounted.total import solve_until

    return solve_until(objective, problem)


@answer_to.register(Average)
def _average(objective: Average, problem: Problem) -> Answer:
    from bellwright.solvers.undiscounted.average import solve_average
    from bellwright.solvers.undiscounted.one_gain import solve_for_one_gain

    answer = None if problem.model.is_stored else solve_for_one_gain(objective, problem)
    return answer or solve_average(objective, problem)


def _best(seen_as: ProcessOf, device: str, model: Model, objective: Objective) -> Solution:
    return solution_of(problem_for(model, objective, seen_as, device=device))


@dataclass(frozen=True)
class PolicyLoss:
    """The loss of a policy whose values lie in `interval`, put off until it is asked for since it takes a solve."""

    model: Model
    objective: Objective
    interval: Interval
    solve: Callable[[Model, Objective], Solution] = solve

    def __call__(self) -> float:
        if not self.model.has_choices:
            return 0.0
        best, sign = best_effort(self.solve, self.model, self.objective), self.objective.sign(self.model)
        return Interval(self.interval.signed(sign).lower, Interval(best.lower, best.upper).signed(sign).upper).gap


def check_options(names: Iterable[str]) -> None:
    for name in names:
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}. The options are {', '.join(Options.__annotations__)}.")


def _check_call(model: Model, objective: Objective, **only_in_steps: Any) -> None:
    if not isinstance(model, Model) or model.time == "steps":
        return check_types(model, objective)
    for name, given in only_in_steps.items():
        if given is not None and given != 0:
            raise ModelError(f"a model with {model.time} cannot be solved with a {name}. Leave that out.")
    return check_objective(objective)


def check_types(model: Model, objective: Objective, *, timed: bool = False) -> None:
    """Refuse all but a model in steps, or if allowed a `timed` one, and an objective that fits it."""
    check_model(model, 0, timed=timed)
    check_objective(objective)
    if model.time == "steps":
        check_model(model, objective.n_steps)


def check_objective(objective: object) -> None:
    if not isinstance(objective, Objective):
        raise TypeError(f"an objective such as bw.Discounted(0.99) is needed, not {objective!r}.")


def _seen_at(temperature: float, is_spread: bool, checkpoint: PathLike | None) -> ProcessOf:
    if isinstance(temperature, float | int) and temperature == 0:
        return process_for
    from bellwright.solvers.soft import check_temperature, soft_process  # a plain solve starts sooner without it

    if (temperature := check_temperature(temperature)) and (is_spread or checkpoint is not None):
        raise ModelError("a solve with a temperature can neither be spread over ranks nor keep a checkpoint.")
    return partial(soft_process, temperature) if temperature else process_for


def _spread(solver: Callable[..., Solution], model: Model, objective: Objective, comm: Any, **options: Any) -> Solution:
    from bellwright.solvers.cluster import spread

    return spread(solver, model, objective, comm, options)


def _open_checkpoint(problem: Problem, path: PathLike | None, every: float) -> None:
    if path is not None:
        from bellwright.solvers.checkpoints import open_checkpoint

        open_checkpoint(problem, path, every)


def _midpoints(interval: Interval) -> Vector:
    if len(interval.lower) < WORK_PER_THREAD:
        return (interval.lower + interval.upper) / 2
    values = np.empty(len(interval.lower))
    in_parallel(_halfway, even_blocks(len(values)), *interval, values)
    return values


def _halfway(start: int, stop: int, lower: Vector, upper: Vector, values: Vector) -> None:
    sums = np.add(lower[start:stop], upper[start:stop], out=values[start:stop])
    sums /= 2


def _raise_if_short(solution: Solution, problem: Problem, answer: Answer) -> None:
    """All ranks judge alike, by the widest and the largest bounds of each."""
    run, interval = problem.run, answer.interval
    if run.ranks is not ALONE:
        states = [interval.widths.argmax(), interval.magnitudes.argmax()]
        interval = Interval(*np.hstack(run.ranks.team.share((interval.lower[states], interval.upper[states]))))
    if run.stopped:
        message = run.stopped + f" after {run.rounds:,} rounds, with the bounds up to {interval.gap:.3g} apart."
        raise (Interrupted if run.was_interrupted else ConvergenceError)(message, solution)
    if cause := problem.tolerance.shortfall(interval, answer.scale):
        raise ConvergenceError(cause, solution)
