"""The sum of all rewards, and the sum of those before a target. Once the cycles have signs, each is a shortest path."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.certify import Certificate, Equation, Interval
from bellwright.certify.acyclic import Induction
from bellwright.certify.exact import InDecimals
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.graph.end_components import EndComponents, almost_sure_reach, end_components, pairs_within
from bellwright.graph.groups import OUTSIDE
from bellwright.graph.quotient import OPEN, SINK, STOP, quotient
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.linear.exact import TooLargeError
from bellwright.model import ModelError, Total, Until
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.messages import Option
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.undiscounted.answers import answer_from, stored_process
from bellwright.solvers.undiscounted.exact import GainingCycleError, in_decimals
from bellwright.solvers.undiscounted.gains import ComponentGains
from bellwright.solvers.undiscounted.methods import METHODS
from bellwright.solvers.undiscounted.multichain import MultichainGain
from bellwright.solvers.undiscounted.reach import under_every_policy
from bellwright.solvers.undiscounted.reduction import ShortestPath
from bellwright.solvers.undiscounted.shortest_path import (
    solve_acyclic,
    solve_shortest_path,
    solve_with_cancelling_cycles,
)

WAY_OUT = "Use a discount below 1, or " + Option("average", python="Average()") + " for the reward per step."
NAMED_STATES = 6


def solve_total(objective: Total, problem: Problem) -> Answer:
    return answer_from(problem, *_Sums(problem).total())


def solve_until(objective: Until, problem: Problem) -> Answer:
    sums = _Sums(problem)
    target, _ = objective.ends(problem.stored.model)
    return answer_from(problem, *sums.until(target, miss=problem.sign * np.inf), target)


class Cycles(NamedTuple):
    """Every other cycle of the allowed pairs loses, or else shares a maximal end component with one that gains."""

    idle: EndComponents  # of the pairs that earn exactly nothing
    is_gaining: Mask  # the states in which `choice` stays for ever, with a positive gain
    choice: Index
    is_cancelling: Mask  # the states of components whose best gain, idling aside, may be 0
    is_unclear: Mask  # those of them whose gain could not be bounded closely


class _Sums:
    """Each sum comes as a certificate, and whether that meets the tolerance."""

    def __init__(self, problem: Problem) -> None:
        process = stored_process(problem, METHODS)
        self.problem, self.graph = problem, Graph(process.dynamics)
        self.rewards, self.error = process.rewards, process.error
        self.may_gain, self.may_lose = self.error.signs(self.rewards)

    def total(self) -> tuple[Certificate, bool]:
        """It is infinite where the best gain is not 0. Elsewhere a policy has to come to rest where nothing is paid."""
        if found := self._if_acyclic(np.ones(self.graph.dynamics.n_states, np.bool_), idling=0.0):
            return found, True
        graph, run, everything = self.graph, self.problem.run, np.ones(len(self.rewards), np.bool_)
        cycles = self._cycles(everything)
        if cycles.is_cancelling.any() and run.is_over():
            return self._unknown()
        sure, safe = almost_sure_reach(graph, cycles.idle.states | cycles.is_gaining, everything)
        is_stuck = cycles.is_cancelling & ~sure.states
        if (is_stuck & cycles.is_unclear).any():
            return self._unknown()
        if is_stuck.any():
            raise self._no_limit(is_stuck)

        is_plus, choice = cycles.is_gaining, graph.or_first(cycles.choice)
        if is_plus.any():
            rising = graph.reaching(is_plus, safe)
            is_plus, choice = rising.states, np.maximum(choice, graph.attractor_policy(rising, safe))
            may_rise = graph.reaching(is_plus).states
            if (may_rise & ~is_plus).any():
                equation = Equation.undiscounted(graph.dynamics, self.rewards, self.error)
                multichain = MultichainGain(self.problem.subproblem(), graph, equation, end_components(graph))
                (gain, choice), _ = multichain.solve()
                if run.is_over():
                    return self._unknown()
                is_plus = self._weigh_infinities(equation, gain, is_plus=is_plus, may_rise=may_rise, safe=safe)

        is_finite, idle = sure.states & ~is_plus, cycles.idle
        path = ShortestPath(
            graph=graph,
            rewards=self.rewards,
            error=self.error,
            is_open=is_finite,
            kept=safe,
            merged=idle,
            known=np.where(is_finite, 0.0, np.where(is_plus, np.inf, -np.inf)),
            choice=np.where(is_finite, graph.or_first(graph.first_of(idle.inner)), choice),
            may_stop=idle.states,
        )
        return self._solve(self._without_zero_values(path, None), cycles.is_cancelling)

    def until(self, target: Mask, miss: float) -> tuple[Certificate, bool]:
        """`miss` is what a policy is worth that may miss the target: plus or minus infinity."""
        if found := self._if_acyclic(~target, idling=miss):
            return found, True
        graph, going = self.graph, self.graph.pairs_at(~target)
        if miss > 0 or not self.problem.stored.has_choices:
            arrives, choice = under_every_policy(graph, graph.forced_towards(target, going), going)
            idle, is_cancelling = EndComponents.none(graph), np.zeros_like(target)
        else:
            sure, going = almost_sure_reach(graph, target, going)
            cycles = self._cycles(going)
            if cycles.is_gaining.any():
                raise ModelError(
                    f"no policy is best: the cycle through {self._names(cycles.is_gaining)} has a negative "
                    f"cost, so going round it once more before the target is always better. " + WAY_OUT
                )
            arrives, choice, idle, is_cancelling = sure.states, sure.via, cycles.idle, cycles.is_cancelling
        path = ShortestPath(
            graph=graph,
            rewards=self.rewards,
            error=self.error,
            is_open=arrives & ~target,
            kept=going,
            merged=idle,
            known=np.where(arrives, 0.0, miss),
            choice=graph.or_first(choice),
        )
        return self._solve(self._without_zero_values(path, target), is_cancelling)

    def _if_acyclic(self, is_open: Mask, idling: float) -> Certificate | None:
        induction = Induction(self.graph.dynamics, self.rewards, self.error, is_open, np.zeros(len(is_open)), idling)
        return solve_acyclic(self.problem, induction)

    def _without_zero_values(self, path: ShortestPath, target: Mask | None) -> ShortestPath:
        """A state is worth exactly 0 if it can gain nothing, and can get to the target, or to rest, for free."""
        graph, kept = self.graph, path.kept & self.graph.pairs_at(path.is_open)
        is_free = kept & ~(self.may_gain | self.may_lose)
        if not is_free.any():
            return path
        cannot_gain = ~graph.reaching(graph.states_with(kept & self.may_gain), kept).states
        ends = path.merged.states & path.is_open & cannot_gain if target is None else target
        zero, free = almost_sure_reach(graph, ends, is_free & graph.pairs_at(cannot_gain))
        choice = np.where(zero.via == NO_PAIR, path.choice, graph.attractor_policy(zero, free))
        return replace(path, is_open=path.is_open & ~zero.states, kept=kept, choice=choice)

    def _solve(self, path: ShortestPath, is_cancelling: Mask) -> tuple[Certificate, bool]:
        problem, is_cancelling = self.problem, is_cancelling & path.is_open
        if not is_cancelling.any():
            if problem.stored.has_choices:
                return solve_shortest_path(problem, path)
            more_digits = partial(in_decimals, InDecimals.total, problem, path.choice, ~path.is_open)
            return solve_shortest_path(problem, path, last_resort=more_digits)
        with problem.run.interruptible():
            if not problem.run.is_over():
                return self._solve_cancelling(path, is_cancelling)
        return self._unknown()

    def _solve_cancelling(self, path: ShortestPath, is_cancelling: Mask) -> tuple[Certificate, bool]:
        if not self.error.is_exact:  # then no arithmetic can tell what the cycle gains
            raise self._no_limit(is_cancelling)
        try:
            certificate, is_accurate, is_tight = solve_with_cancelling_cycles(self.problem, path)
        except GainingCycleError:
            raise self._no_limit(is_cancelling) from None
        except TooLargeError:
            if self.problem.run.stopped:
                return self._unknown()
            raise ModelError(
                f"the rewards on a cycle among {self._names(is_cancelling)} cancel to within rounding, and the "
                f"model is too large to tell in exact arithmetic whether the total has a limit. " + WAY_OUT
            ) from None
        if path.may_stop is not None:  # a policy that never ends has a total too
            # Going round such a cycle for ever takes the running sum to each state's value less that of its worst.
            endless = end_components(self.graph, is_tight)
            is_better = endless.holding(certificate.interval.upper < 0)
            if is_better.any():
                raise self._no_limit(endless.spread(is_better))
        return certificate, is_accurate

    def _cycles(self, allowed: Mask) -> Cycles:
        graph, may_gain, may_lose = self.graph, allowed & self.may_gain, allowed & self.may_lose
        free = idle = end_components(graph, allowed & ~may_lose)
        choice = np.full(graph.dynamics.n_states, NO_PAIR, np.int32)
        is_gaining = is_cancelling = is_unclear = np.zeros(len(choice), np.bool_)
        if (free.inner & may_gain).any():
            idle, paying = end_components(graph, free.inner & ~may_gain), graph.first_of(free.inner & may_gain)
            attractor = graph.reaching(paying != NO_PAIR, free.inner)
            is_gaining, choice = attractor.states, np.maximum(paying, graph.attractor_policy(attractor, free.inner))
        if may_gain.any() and may_lose.any():
            components = end_components(graph, allowed)
            is_mixed = components.holding(graph.states_with(components.inner & may_gain))
            states = components.spread(is_mixed & ~components.holding(is_gaining))
            if states.any():
                ((lower, upper), inside), is_unclear = self._gains_without_idling(components, states, idle)
                is_gaining, choice = is_gaining | (lower > 0), np.where(lower > 0, inside, choice)
                is_cancelling = states & (lower <= 0) & (upper >= 0)
        return Cycles(idle, is_gaining, choice, is_cancelling, is_unclear)

    def _gains_without_idling(
        self, components: EndComponents, states: Mask, idle: EndComponents
    ) -> tuple[Certificate, Mask]:
        """Bounds on the gains of these states' components, and where those are too wide to show a sign."""
        reduced = quotient(self.graph, np.where(states, OPEN, SINK), positions(states), idle, components.inner)
        label = np.full(reduced.dynamics.n_states, OUTSIDE, np.int32)
        numbers, label[reduced.node[states]] = np.unique(components.of_state[states], return_inverse=True)
        graph, components = Graph(reduced.dynamics), EndComponents(label, reduced.origin != STOP, len(numbers))
        equation = Equation.undiscounted(graph.dynamics, self.rewards[reduced.origin], self.error.take(reduced.origin))
        gains = ComponentGains(graph, equation, components)
        # The first upper bound is the best reward, beside which a gain that cancels is tiny.
        tiny = RELATIVE_WIDTH * gains.upper + 4 * self.error.rewards

        def is_unclear() -> Mask:
            return gains.upper - gains.lower > np.maximum(_sign_only(gains.interval), tiny)

        gains.tighten(self.problem.subproblem(), np.ones(components.size, np.bool_), _sign_only)
        gains.use_fractions(self.problem, is_unclear())
        lower, upper, unclear = (components.spread(part)[reduced.node] for part in (*gains.interval, is_unclear()))
        return Certificate(Interval(lower, upper), reduced.lift(graph.or_first(gains.choice))), unclear

    def _weigh_infinities(
        self, equation: Equation, gain: Interval, *, is_plus: Mask, may_rise: Mask, safe: Mask
    ) -> Mask:
        """The states worth plus infinity. Where a pair risks both infinities, the sign of its gain decides."""
        graph, operator, (lower, upper) = self.graph, equation.stored, gain
        ahead = operator.expect(upper + 2 * (operator.rounding.relative + self.error.rows) * np.abs(upper))
        is_risky = ~pairs_within(graph, ~may_rise) & ~(safe & pairs_within(graph, lower <= 0))
        is_undecided = (lower <= 0) & (is_plus | graph.states_with(is_risky & (ahead >= 0)))
        if is_undecided.any():
            raise ModelError(
                f"the total has no limit from {self._names(is_undecided)}: chance can lead both to a cycle "
                f"that gains for ever and to one that loses for ever, and the two balance. " + WAY_OUT
            )
        return lower > 0

    def _unknown(self) -> tuple[Certificate, bool]:
        """All that can be said if a limit or rounding leaves the signs of the cycles open."""
        endless = np.full(self.graph.dynamics.n_states, np.inf)
        return Certificate(Interval(-endless, endless), self.graph.dynamics.first_pair[:-1]), False

    def _no_limit(self, states: Mask) -> ModelError:
        return ModelError(
            f"the total has no limit: the rewards on a cycle among {self._names(states)} cancel, at least "
            f"to within rounding, so their sum goes up and down for ever. " + WAY_OUT
        )

    def _names(self, states: Mask) -> str:
        found, labels = positions(states), self.problem.stored.model.states
        names = ", ".join(repr(labels[state]) for state in found[:NAMED_STATES].tolist())
        more = f" and {len(found) - NAMED_STATES:,} more" if len(found) > NAMED_STATES else ""
        return f"{'state' if len(found) == 1 else 'states'} {names}{more}"


def _sign_only(interval: Interval) -> Vector:
    return np.where((interval.lower > 0) | (interval.upper < 0), np.inf, 0.0)
