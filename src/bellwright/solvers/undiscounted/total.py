"""The sum of all rewards, and the sum of those before a target."""

from __future__ import annotations

import numpy as np

from bellwright.graph.end_components import EndComponents, almost_sure_reach, end_components, pairs_within
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model import ModelError
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.messages import Option
from bellwright.solvers.undiscounted.average.settling import Settling
from bellwright.solvers.undiscounted.cycles import Cycles, find_cycles, name_states
from bellwright.solvers.undiscounted.job import Bounds, Job, Outcome
from bellwright.solvers.undiscounted.rational import GainingCycleError, TooLargeError
from bellwright.solvers.undiscounted.reach import whatever_the_policy
from bellwright.solvers.undiscounted.stopping.problem import Stopping
from bellwright.solvers.undiscounted.stopping.solver import solve_cancelling, solve_stopping

WAY_OUT = "Use a discount below 1, or " + Option("average", python="Average()") + " for the reward per step."


def solve_total(job: Job, graph: Graph, rewards: Vector) -> Outcome:
    """It is infinite where the best gain is not 0. Elsewhere a policy has to come to rest where nothing is paid."""
    everything = np.ones(len(rewards), np.bool_)
    cycles = find_cycles(job, graph, rewards, everything)
    if cycles.is_cancelling.any() and job.problem.run.is_over():
        return _unknown(graph)
    sure, safe = almost_sure_reach(graph, cycles.idle.states | cycles.is_gaining, everything)
    if (stuck := cycles.is_cancelling & ~sure.states).any():
        if (stuck & cycles.is_unclear).any():
            return _unknown(graph)
        raise _no_limit(job, stuck)
    is_plus, choice = cycles.is_gaining, graph.or_first(cycles.choice)
    if is_plus.any():
        rising = graph.reaching(is_plus, safe)
        is_plus, choice = rising.states, np.maximum(choice, graph.attractor_policy(rising, safe))
        if ((may_rise := graph.reaching(is_plus).states) & ~is_plus).any():
            settling = Settling(job.aside(), graph, job.equation(rewards), end_components(graph))
            lower, upper, choice = settling.solve().bounds
            if job.problem.run.is_over():
                return _unknown(graph)
            is_plus = _weigh_infinities(job, graph, lower, upper, is_plus, may_rise, safe)
    is_finite = sure.states & ~is_plus
    known = np.where(is_finite, 0.0, np.where(is_plus, np.inf, -np.inf))
    choice = np.where(is_finite, graph.or_first(graph.first_of(cycles.idle.inner)), choice)
    problem = _gathering(job, graph, rewards, is_finite, safe, cycles.idle, known, choice, None)
    if not (cycles.is_cancelling & problem.is_open).any():
        return solve_stopping(job, problem)
    outcome, tight = _solve_cancelling(job, problem, cycles)
    # Going round such a cycle for ever takes the running sum to each state's value less that of its worst state.
    endless = end_components(graph, tight)
    if (is_better := endless.holding(outcome.bounds.upper < 0)).any():
        raise _no_limit(job, endless.spread(is_better))
    return outcome


def solve_until(job: Job, graph: Graph, rewards: Vector, target: Mask) -> Outcome:
    going = graph.pairs_at(~target)
    if job.sign > 0 or graph.dynamics.n_pairs == graph.dynamics.n_states:
        _, arrives, choice = whatever_the_policy(graph, target, going)
        idle, cycles = EndComponents.none(graph), None
    else:
        sure, going = almost_sure_reach(graph, target, going)
        cycles = find_cycles(job, graph, rewards, going)
        arrives, choice, idle = sure.states, sure.via, cycles.idle
        if cycles.is_gaining.any():
            raise ModelError(
                f"no policy is best: the cycle through {name_states(job.model, cycles.is_gaining)} has a negative "
                f"cost, so going round it once more before the target is always better. " + WAY_OUT
            )
    known = np.where(arrives, 0.0, job.sign * np.inf)
    problem = _gathering(job, graph, rewards, arrives & ~target, going, idle, known, graph.or_first(choice), target)
    if cycles is None or not (cycles.is_cancelling & problem.is_open).any():
        return solve_stopping(job, problem)
    return _unknown(graph) if job.problem.run.is_over() else _solve_cancelling(job, problem, cycles)[0]


def _gathering(
    job: Job,
    graph: Graph,
    rewards: Vector,
    is_open: Mask,
    kept: Mask,
    idle: EndComponents,
    known: Vector,
    choice: Index,
    target: Mask | None,
) -> Stopping:
    """The problem of gathering rewards until the target, or for ever, less the states that are plainly worth 0."""
    kept = kept & graph.pairs_at(is_open)
    is_free = kept & (rewards == 0)
    if is_free.any():
        is_calm = ~graph.reaching(graph.states_with(kept & (rewards > 0)), kept).states
        ends = idle.states & is_open & is_calm if target is None else target
        worthless, free = almost_sure_reach(graph, ends, is_free & graph.pairs_at(is_calm))
        is_open = is_open & ~worthless.states
        choice = np.where(worthless.via == NO_PAIR, choice, graph.attractor_policy(worthless, free))
    may_stop = idle.states if target is None else None
    return Stopping(
        graph=graph,
        rewards=rewards,
        reward_error=job.process.error.of_each(rewards),
        is_open=is_open,
        kept=kept,
        merged=idle,
        known=known,
        choice=choice,
        may_stop=may_stop,
    )


def _weigh_infinities(
    job: Job, graph: Graph, lower: Vector, upper: Vector, is_plus: Mask, may_rise: Mask, safe: Mask
) -> Mask:
    """The states worth plus infinity where a pair risks both infinities, which the sign of its gain decides between."""
    bellman = CpuBellman(graph.dynamics, np.zeros(len(safe)), 1.0)
    ahead = bellman.expect(upper + 2 * (bellman.rounding.relative + job.process.error.rows) * np.abs(upper))
    is_risky = ~pairs_within(graph, ~may_rise) & ~(safe & pairs_within(graph, lower <= 0))
    if (undecided := (lower <= 0) & (is_plus | graph.states_with(is_risky & (ahead >= 0)))).any():
        raise ModelError(
            f"the total has no limit from {name_states(job.model, undecided)}: chance can lead both to a cycle "
            f"that gains for ever and to one that loses for ever, and the two balance. " + WAY_OUT
        )
    return lower > 0


def _solve_cancelling(job: Job, problem: Stopping, cycles: Cycles) -> tuple[Outcome, Mask]:
    states = cycles.is_cancelling & problem.is_open
    if any(job.process.error):  # then a random policy's rewards cancel, and it has no way out
        raise _no_limit(job, states)
    try:
        return solve_cancelling(job, problem)
    except GainingCycleError:
        raise _no_limit(job, states) from None
    except TooLargeError:
        raise ModelError(
            f"the rewards on a cycle among {name_states(job.model, states)} cancel to within rounding, and the "
            f"model is too large to tell in exact arithmetic whether the total has a limit. " + WAY_OUT
        ) from None


def _no_limit(job: Job, states: Mask) -> ModelError:
    return ModelError(
        f"the total has no limit: the rewards on a cycle among {name_states(job.model, states)} cancel, at least "
        f"to within rounding, so their sum goes up and down for ever. " + WAY_OUT
    )


def _unknown(graph: Graph) -> Outcome:
    """All that can be said if a limit or rounding leaves the signs of the cycles open."""
    endless = np.full(graph.dynamics.n_states, np.inf)
    return Outcome(Bounds(-endless, endless, graph.dynamics.first_pair[:-1]), False)
