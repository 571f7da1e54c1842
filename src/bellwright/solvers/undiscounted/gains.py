"""The best gain that each end component offers to a policy that stays in it.

A good bias is found with a discount just below 1. Each pass solves for a correction to the last one's, so the discount
leaves no trace in the result.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.certify import Certificate, Equation, Interval, Verdict
from bellwright.certify.gain import (
    ClosedSets,
    Correction,
    by_backup,
    by_best_class,
    by_renewal,
    by_renewal_of_policy,
    by_rewards,
)
from bellwright.certify.tolerance import LARGEST_VALUE, Goal
from bellwright.graph.end_components import EndComponents
from bellwright.graph.reachability import Graph
from bellwright.linear.exact import TooLargeError
from bellwright.operators import Backup
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.solvers.driver import Proposal
from bellwright.solvers.methods import Start
from bellwright.solvers.problem import Problem
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.exact import gains_in_fractions
from bellwright.solvers.undiscounted.methods import (
    BIAS_METHODS,
    REGULARISATIONS,
    BiasMethod,
    bias_towards_top,
    damped_sweeps,
    is_rugged,
    towards_best_metastable_set,
    until_creeping,
)

GOOD_PASS = 100  # a pass that narrows the bounds by less than this calls for a discount closer to 1
LOCAL_SWEEPS = 256  # in the first pass of value iteration: about what the elimination after it costs
LOCAL_PASS = 8  # twice as many sweeps have to narrow the bounds by this, or the metastable sets mix too slowly for them
SETTLING_SWEEPS = 24, 64, *[128] * 12  # in the passes of value iteration on a rugged model
MIXING = 16  # one that narrows the bounds by this shows that policy iteration will need no elimination
NOISE = 1000  # times the rounding of a sweep: a residual below this may never get smaller


class Part(NamedTuple):
    """Some of the components with their inner pairs, as a model of their own."""

    sets: ClosedSets
    numbers: Index  # of the components
    states: Index | slice
    pairs: Index | None  # None if these are all of them
    references: Index  # a state here of each component


class ComponentGains:
    """Bounds for each component. Each of their states has a guess at its bias, and a pair that earns the lower one."""

    def __init__(self, graph: Graph, equation: Equation, components: EndComponents) -> None:
        self.graph, self.equation, self.components = graph, equation, components
        (self.lower, self.upper), self.choice = by_rewards(equation, components)
        self.bias = np.zeros(len(self.choice))

    @property
    def interval(self) -> Interval:
        return Interval(self.lower, self.upper)

    def tighten(self, problem: Problem, needed: Mask, goal: Goal) -> None:
        """Close the bounds of the needed components as far as the goal, or as far as rounding allows."""
        needed = needed & (self.upper - self.lower > goal(self.interval))
        if needed.any():
            with problem.run.interruptible():
                _Passes(problem, self, needed, goal).run()

    def use_fractions(self, problem: Problem, needed: Mask) -> None:
        """The last resort for a small decision process."""
        if not needed.any() or problem.run.is_over():
            return
        part = self.part(needed)
        greedy = part.sets.equation.residuals(self.bias[part.states]).choice
        with problem.run.interruptible():
            try:
                self.offer(part, gains_in_fractions(part.sets, greedy, problem.run))
            except TooLargeError:
                return
            problem.techniques.add("exact fractions")

    def part(self, needed: Mask) -> Part:
        components, numbers = self.components, positions(needed)
        if components.size == 1 and components.inner.all():
            return Part(ClosedSets(self.equation, components.of_state, 1), numbers, slice(None), None, numbers)
        is_in = components.spread(needed)
        states, pairs = positions(is_in), positions(components.inner & self.graph.pairs_at(is_in)).astype(np.int32)
        label = (np.cumsum(needed, dtype=np.int32) - 1)[components.of_state[states]]
        references = np.empty(len(numbers), np.intp)
        references[label[::-1]] = np.arange(len(label))[::-1]
        return Part(ClosedSets.within(self.equation, is_in, pairs, label), numbers, states, pairs, references)

    def offer(self, part: Part, found: Certificate) -> None:
        """Take each better bound, and a lower one together with the policy that it was proven for."""
        (lower, upper), choice = found
        choice = choice if part.pairs is None else part.pairs[choice]
        is_better = lower > self.lower[part.numbers]
        if not is_better.all():
            choice = np.where(is_better[part.sets.label], choice, self.choice[part.states])
        self.choice[part.states] = choice
        self.lower[part.numbers] = np.fmax(self.lower[part.numbers], lower)
        self.upper[part.numbers] = np.fmin(self.upper[part.numbers], upper)


class _Passes:
    """Passes over the components that are needed, and what can be tried between two of them."""

    def __init__(self, problem: Problem, gains: ComponentGains, needed: Mask, goal: Goal) -> None:
        self.problem, self.gains, self.needed, self.goal, self.part = problem, gains, needed, goal, gains.part(needed)

    def run(self) -> None:
        name, is_chain = self.problem.method, self.part.sets.equation.is_chain
        if name == "auto" and not is_chain:
            if self.problem.is_plain and self.part.sets.size == 1 and is_rugged(self.part.sets.equation):
                self._from_the_top()
            self._repeat(REGULARISATIONS[0], until_creeping, GOOD_PASS)
            self._look_locally()
        for regularisation in REGULARISATIONS:
            self._repeat(regularisation, BIAS_METHODS[name], 2 if regularisation == REGULARISATIONS[-1] else GOOD_PASS)
        if is_chain and self._may_go_on():
            self._use_renewal()

    def _from_the_top(self) -> None:
        """Value iteration finds the gain once the best metastable set has mixed. Every other state then heads there."""
        gains, (number,), states = self.gains, self.part.numbers, self.part.states
        self.problem.techniques.add("value iteration")
        for count, sweeps in enumerate(SETTLING_SWEEPS):
            before, upper = gains.upper - gains.lower, gains.upper[number]
            _Pass(self.problem, gains, self.part, self.goal, 1.0).run(partial(damped_sweeps, sweeps=sweeps))
            if not self._may_go_on() or self._has_narrowed(before, MIXING):
                return
            gain, wanted = gains.upper[number], np.broadcast_to(self.goal(gains.interval), before.shape)[number]
            if count and upper - gain <= wanted:
                break
        else:
            return
        bias = bias_towards_top(self.part.sets.equation, gains.bias[states], gain, wanted, self.problem.run)
        if bias is not None:
            self.problem.techniques.add("ordered sweeps")
            gains.bias[states] = bias
            self._repeat(0.0, partial(damped_sweeps, sweeps=LOCAL_SWEEPS), 2)

    def _repeat(self, regularisation: float, method: BiasMethod, factor: float) -> None:
        """Make passes for as long as each narrows some bounds by this factor."""
        while self._may_go_on() and self._narrows(regularisation, method, factor):
            pass

    def _look_locally(self) -> None:
        """Policy iteration takes a round for each metastable set on the way to the best, which alone sets the gain.

        Value iteration finds the gains of all at once, as soon as each has mixed.
        """
        if not self._may_go_on():
            return
        bias, sweeps = self.gains.bias, LOCAL_SWEEPS
        self.gains.bias = np.zeros(len(bias))
        while self._may_go_on():
            if not self._narrows(0.0, partial(damped_sweeps, sweeps=sweeps), LOCAL_PASS) and sweeps > LOCAL_SWEEPS:
                break
            sweeps *= 2
        self.problem.techniques.add("value iteration")
        if self._wide().any():
            self.gains.bias = bias

    def _narrows(self, regularisation: float, method: BiasMethod, factor: float) -> bool:
        gains, part, before = self.gains, self.part, self.gains.upper - self.gains.lower
        _Pass(self.problem, gains, part, self.goal, 1 - regularisation).run(method)

        def is_stalled() -> bool:
            return self._may_go_on() and not self._has_narrowed(before, GOOD_PASS)

        if is_stalled():
            gains.offer(part, by_best_class(part.sets, gains.bias[part.states]))
        if not part.sets.equation.is_chain and is_stalled():
            choice = towards_best_metastable_set(part.sets, gains.bias[part.states], gains.lower[part.numbers])
            if found := by_renewal_of_policy(part.sets, choice, self.problem.run):
                self.problem.techniques.add("elimination")
                gains.offer(part, found)
        return self._has_narrowed(before, factor)

    def _use_renewal(self) -> None:
        sets = self.part.sets
        if found := by_renewal(sets, self.problem.run):
            interval, bias = found
            self.problem.techniques.add("elimination")
            self.gains.offer(self.part, Certificate(interval, sets.equation.dynamics.first_pair[:-1]))
            if np.abs(bias).max() < LARGEST_VALUE:
                self.gains.bias[self.part.states] = bias

    def _may_go_on(self) -> bool:
        return bool(self._wide().any()) and not self.problem.run.is_over()

    def _wide(self) -> Mask:
        return self.needed & (self.gains.upper - self.gains.lower > self.goal(self.gains.interval))

    def _has_narrowed(self, before: Vector, factor: float) -> bool:
        return bool(((self.gains.upper - self.gains.lower) * factor < before)[self._wide()].any())


class _Pass:
    """One discounted solve, for a correction to the bias."""

    def __init__(self, problem: Problem, gains: ComponentGains, part: Part, goal: Goal, discount: float) -> None:
        self.problem, self.gains, self.part, self.goal = problem, gains, part, goal
        self.base, self.before = gains.bias[part.states].copy(), (gains.upper - gains.lower)[part.numbers]
        centre = gains.interval.middle[part.numbers]
        self.correction = Correction.of(part.sets, self.base, centre, discount, problem.stored.operator)

    def run(self, method: BiasMethod) -> None:
        problem, operator = self.problem, self.correction.operator
        start = Start.on(operator.space, None, self._first_choice(), problem.techniques, problem.run)
        describe = None if problem.is_subproblem else self._round
        problem.run.drive(method(operator, start), self._judge, describe).certificate()

    def _first_choice(self) -> Index | None:
        given, part = self.problem.start_choice, self.part
        if given is None or self.base.any():
            return None
        choice: Index = np.where(self.gains.components.inner[given], given, self.gains.choice)[part.states]
        return choice if part.pairs is None else part.pairs.searchsorted(choice).astype(np.int32)

    def _judge(self, backup: Backup) -> Verdict:
        (found, span, floor, rounding), numbers = by_backup(self.correction, backup), self.part.numbers
        lower, upper = self.gains.lower.copy(), self.gains.upper.copy()
        lower[numbers], upper[numbers] = np.fmax(lower[numbers], found.lower), np.fmin(upper[numbers], found.upper)
        wanted = np.broadcast_to(self.goal(Interval(lower, upper)), lower.shape)[numbers]
        widths = (upper - lower)[numbers]
        is_wide = widths > wanted
        is_spent = (span <= floor) | (widths <= np.minimum(2 * floor, self.before / GOOD_PASS))
        return Verdict(
            gap=float(np.max(span + floor, where=is_wide, initial=0.0)),
            goal=float(np.maximum(wanted - floor, floor).min(where=is_wide, initial=np.inf)) / 2,
            is_accurate=not is_wide.any(),
            is_at_floor=bool(is_spent[is_wide].all()),
            may_stall=bool((span <= NOISE * rounding)[is_wide].all()),
            certificate=partial(self._keep, backup, found),
        )

    def _keep(self, backup: Backup, found: Interval) -> Certificate:
        gains, part, get = self.gains, self.part, self.correction.operator.space.get
        correction = get(backup.values)
        gains.bias[part.states] = self.base + (correction - part.sets.per_state(correction[part.references]))
        gains.offer(part, Certificate(found, get(backup.choice)))
        return Certificate(gains.interval, gains.choice)

    def _round(self, proposal: Proposal, verdict: Verdict) -> Round:
        """Every state's gain lies between those of the worst component and the best."""
        (lower, upper), choice = verdict.certificate()
        interval = Interval(np.full(len(choice), lower.min()), np.full(len(choice), upper.max()))
        return self.problem.round(interval.middle, Certificate(interval, self.gains.graph.or_first(choice)))
