"""Solving a stochastic shortest path problem: the method that was asked for, then ever costlier ways past rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bellwright.certify import Certificate, Equation, Interval, Verdict
from bellwright.certify.acyclic import Induction, by_backward_induction
from bellwright.certify.residuals import Residuals
from bellwright.certify.shortest_path import (
    BestBounds,
    Candidate,
    Guess,
    by_elimination,
    by_interval_iteration,
    by_margin,
    score,
)
from bellwright.certify.tolerance import FLOAT_WIDTH, LARGEST_VALUE, RELATIVE_WIDTH, USELESS_WIDTH, Goal, check_size
from bellwright.graph.quotient import STOP
from bellwright.graph.reachability import Graph
from bellwright.linear.exact import TooLargeError
from bellwright.linear.stagnation import Stagnation
from bellwright.operators import Backup
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.solvers.driver import PATIENCE, Proposal, Proposals
from bellwright.solvers.problem import Problem
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.exact import GainingCycleError, shortest_path_in_fractions
from bellwright.solvers.undiscounted.methods import (
    CONVERGED,
    FLOOR,
    VANISHING,
    MarginSearch,
    PathSearch,
    near_end_components,
    values_of,
)
from bellwright.solvers.undiscounted.reduction import Reduction, ShortestPath, collapsed

ROUGHLY_CONVERGED = 1e-9  # sweeps may stop at this change if there is one cycle, since the errors of several add up
PROMISING = 1e-9  # a smaller residual is worth trying to prove something from
GUESS_GROWTH = 8  # times the change at which sweeps stopped: less takes more sweeps to prove, more widens the bounds
NEAR_CERTAINTY = RELATIVE_WIDTH / 3  # near end components form where a win is all but sure, so guess that it is sure
REFINEMENTS = 20  # one follows another while they find better policies, which rounding had hidden
FLATNESS = (1e-9, 1e-11, 1e-7)  # of its value: a flatter component overstates less, but leaves more cycles beside it

LastResort = Callable[[], Interval | None]  # other bounds on a chain's own states


def solve_shortest_path(
    problem: Problem, path: ShortestPath, goal: Goal | None = None, last_resort: LastResort | None = None
) -> tuple[Certificate, bool]:
    """The best bounds that can be had, and whether they meet the goal, which by default is the problem's tolerance."""
    if not path.is_open.any():
        return Certificate(Interval(path.known, path.known.copy()), path.choice), True
    if path.is_acyclic and (found := solve_acyclic(problem, path.induction(), goal, path.choice)):
        return found, True
    solver = _Solver(problem, path, goal)
    with problem.run.interruptible():
        solver.iterate()
        fallbacks = solver.fallbacks(last_resort)
        while solver.needs_precision() and (fallback := next(fallbacks, None)):
            with suppress(TooLargeError, GainingCycleError):
                fallback()
    return solver.certificate(), solver.best.is_accurate


def solve_acyclic(
    problem: Problem, induction: Induction, goal: Goal | None = None, known_choice: Index | None = None
) -> Certificate | None:
    """Bounds that meet the goal in one round, if the method is left open and backward induction gives them."""
    if problem.method != "auto" or (found := by_backward_induction(induction)) is None:
        return None
    excess, gap = score(found.interval, goal or _default_goal(problem))
    if excess > 1:
        return None
    if known_choice is not None:
        found = found._replace(choice=np.where(induction.is_open, found.choice, known_choice))
    problem.techniques.add("backward induction")
    verdict = Verdict(gap, 0.0, is_accurate=True, is_at_floor=True, may_stall=False, certificate=lambda: found)
    describe = None if problem.is_subproblem else lambda *_: problem.round(found.interval.middle, found)
    problem.run.drive(_only(found), lambda _: verdict, describe)
    return found


def _only(found: Certificate) -> Generator[Certificate, float, None]:
    yield found


def solve_with_cancelling_cycles(problem: Problem, path: ShortestPath) -> tuple[Certificate, bool, Mask]:
    """The same over the proper policies, where some cycles may neither gain nor lose; and the pairs that tie."""
    solver = _Solver(problem, path, None)
    origin, is_tight = solver.reduction.quotient.origin, path.merged.inner & path.graph.pairs_at(path.is_open)
    is_tight[origin[solver.use_fractions() & (origin != STOP)]] = True
    return solver.certificate(), solver.best.is_accurate, is_tight


def _default_goal(problem: Problem) -> Goal:
    """The sink is worth 0, so the spread of the values is never less than a value's own size."""
    return partial(problem.tolerance.widths, spread=math.inf)


class _Solver:
    """Each step takes up the latest values and policy, and offers what can be proven from its own."""

    def __init__(self, problem: Problem, path: ShortestPath, goal: Goal | None) -> None:
        self.problem, self.reduction = problem, Reduction(path)
        self.equation, converged = self.reduction.equation, CONVERGED
        if goal is None and problem.tolerance.absolute is None:
            converged = max(converged, ROUGHLY_CONVERGED / max(path.n_cycles, 1))
        self.best = BestBounds(self.equation, self.reduction.extent, goal or _default_goal(problem))
        self.search = PathSearch(problem, Graph(self.equation.dynamics), converged)
        self.values = None if problem.start_values is None else self.reduction.per_node(problem.start_values)
        self.choice = None if problem.start_choice is None else self.reduction.project(problem.start_choice)

    def certificate(self) -> Certificate:
        return self.reduction.lift(self.best.certificate())

    def needs_precision(self) -> bool:
        """Whether the bounds are too wide in a way that more precision can mend."""
        best, rewards = self.best, self.equation.rewards
        if best.is_accurate or self.problem.run.is_over():
            return False
        interval, floor = best.certificate().interval, VANISHING
        may_cancel = rewards.min() < 0 < rewards.max()  # then a value may be 0, and have no digits
        if may_cancel and self.problem.tolerance.absolute is None:
            floor = max(floor, FLOAT_WIDTH * np.abs(rewards[rewards != 0]).min())
        enough = np.maximum(best.goal(interval), floor + FLOAT_WIDTH * interval.least_magnitudes)
        return best.gap == np.inf or bool((interval.widths > enough).any())

    def fallbacks(self, last_resort: LastResort | None) -> Iterator[Callable[[], object]]:
        # Bounds that are this close beside the largest value suffer from cancelling, and not from a long wait.
        if not self.best.gap < RELATIVE_WIDTH * self.best.certificate().interval.least_magnitudes.max():
            yield self.eliminate
        for _ in range(REFINEMENTS):
            earned = self.best.certificate().interval.lower
            yield self.refine
            if np.allclose(self.best.certificate().interval.lower, earned, RELATIVE_WIDTH, 0):
                break
        yield from (partial(self.collapse, flatness) for flatness in FLATNESS)
        yield self.refine
        yield self.use_fractions
        if last_resort is not None and self.equation.is_chain:
            yield partial(self._use_more_digits, last_resort)

    def iterate(self) -> None:
        self._drive(self.equation, self.problem.method, self.values, self.choice)

    def eliminate(self) -> None:
        """This gives a chain both bounds, and a decision process its lower ones."""
        self._offer_policy(self._policy())

    def refine(self) -> None:
        """Solve for what the values lack. That is tiny, and so is its rounding."""
        values = self.values
        if values is None or not np.abs(values).max() < LARGEST_VALUE:
            return
        self.problem.techniques.add("refinement")
        refined = self._drive(self.equation.remainder_by_pair(values), "auto", None, self._policy())
        if not np.abs(refined - values).max() <= np.abs(values).max():  # rounding has swamped the correction
            self.values = values
        if self.needs_precision():
            self.eliminate()

    def collapse(self, flatness: float) -> None:
        """Bound the values from above by those of the problem with its near end components collapsed."""
        values = self.values
        if self.equation.is_chain or values is None or not values.any():
            return
        groups = near_end_components(self.equation, values, flatness)
        if groups is None or (found := collapsed(self.equation, groups)) is None:
            return
        self.problem.techniques.add("collapsed near end components")
        path, node = found
        share = np.max(self.best.goal(Interval(values, values))) / np.abs(values).max() / 4
        solver = _Solver(self.problem.subproblem(), path, lambda interval: share * interval.least_magnitudes)
        solver.iterate()
        if solver.needs_precision():
            solver.refine()
        self.best.cap(solver.certificate().interval.upper[node])

    def use_fractions(self) -> Mask:
        """Return the pairs that are exactly as good as the chosen ones."""
        certificate, is_tight = shortest_path_in_fractions(self.equation, self._policy(), self.problem.run)
        self.problem.techniques.add("exact fractions")
        self.best.offer(certificate)
        return is_tight

    def _use_more_digits(self, last_resort: LastResort) -> None:
        if (interval := last_resort()) is not None:
            self.problem.techniques.add("more digits")
            self.best.offer(Certificate(Interval(*map(self.reduction.per_node, interval)), self._policy()))

    def _offer_policy(self, choice: Index) -> None:
        if (factors := self.search.factorize(choice)) is not None:
            values, certificate = by_elimination(self.equation, self.best.extent, choice, factors)
            self.best.offer(certificate)
            # Rounding can make a poor policy look best, and what follows must not start from its values.
            self.values = np.maximum(values, self.best.certificate().interval.lower)

    def _policy(self) -> Index:
        """The latest one that was evaluated, or else the greedy one, made proper."""
        if self.choice is None:
            values = np.zeros(self.equation.dynamics.n_states) if self.values is None else self.values
            self.choice = self.equation.residuals(values).choice
        return self.search.proper(self.choice)

    def _drive(self, equation: Equation, method: str, values: Vector | None, choice: Index | None) -> Vector:
        """Run a method on the equation, or on a remainder of it, and return its last values."""
        certifier = _Certifier(equation, self.search, self.best)
        proposals = self.search.named(method, equation, certifier.bellman, values, choice)
        describe = None if self.problem.is_subproblem else partial(self._round, certifier)
        self.problem.run.drive(self._noting_policies(certifier, proposals), certifier, describe)
        certifier.certificate()
        self.values = certifier.values()
        return self.values

    def _noting_policies(self, certifier: _Certifier, proposals: Proposals) -> Proposals:
        with suppress(StopIteration):
            proposal = next(proposals)
            while True:
                self.choice = None if proposal.policy is None else certifier.bellman.space.get(proposal.policy)
                proposal = proposals.send((yield proposal))

    def _round(self, certifier: _Certifier, proposal: Proposal, verdict: Verdict) -> Round:
        choice = certifier.bellman.space.get(proposal.backup.choice if proposal.policy is None else proposal.policy)
        certificate = self.reduction.lift(Certificate(verdict.certificate().interval, choice))
        return self.problem.round(self.reduction.per_state(certifier.values()), certificate)


class _Certifier:
    """Decides which proposals are worth a proof, and tries the cheapest proof first."""

    _latest: Backup

    def __init__(self, equation: Equation, search: PathSearch, best: BestBounds) -> None:
        self.equation, self.search, self.best, self.bellman = equation, search, best, search.operator(equation)
        self._threshold = PROMISING  # the residual from which to try a proof
        self._stagnation = Stagnation()
        self._is_tried = False  # whether the latest proposal has been
        self._may_sweep = equation.base is None

    def __call__(self, backup: Backup) -> Verdict:
        self._latest, self._is_tried, best = backup, False, self.best
        if self._has_own_factors:  # a margin is about the residual times the steps
            assert self.search.factors is not None
            self._threshold = max(FLOOR, min(self._threshold, RELATIVE_WIDTH / 16 / self.search.factors.steps.max()))
        largest, floor, is_at_floor = backup.residual.magnitude, 64 * self.bellman.rounding.of(backup), False
        if not largest > max(4 * self._threshold * backup.extent.magnitude, floor):
            residual = self._attempt(self._threshold)
            is_stagnating = self._stagnation.observe(residual) >= PATIENCE
            is_at_floor = residual <= FLOOR or (largest <= floor and is_stagnating)
        goal = self._threshold * backup.extent.magnitude / 16
        return Verdict(best.gap, goal, best.is_accurate, is_at_floor, may_stall=False, certificate=self.certificate)

    def certificate(self) -> Certificate:
        """The best bounds, once the latest proposal has had its chance however poor it is."""
        if not (self.best.is_accurate or self._is_tried or self.search.problem.run.was_interrupted):
            self._attempt(math.inf)
        return self.best.certificate()

    def values(self) -> Vector:
        """The latest proposal, for the whole equation."""
        values, base = values_of(self.bellman, self._latest), self.equation.base
        return values if base is None else base + values

    @property
    def _has_own_factors(self) -> bool:
        return self.search.factors is not None and self.equation.base is None

    def _attempt(self, threshold: float) -> float:
        """Return the residual, and try a proof unless that is above the threshold."""
        equation, best, values = self.equation, self.best, values_of(self.bellman, self._latest)
        if self._has_own_factors and equation.is_chain:
            assert self.search.factors is not None
            best.offer(by_elimination(equation, best.extent, best.certificate().choice, self.search.factors)[1])
            if best.is_accurate:
                return 0.0
        size = float(np.abs(values).max())
        if equation.base is not None and not size < LARGEST_VALUE:
            self._is_tried = True  # this is rounding, multiplied by the steps
            return 0.0
        check_size(size)
        self._try_interval_iteration(values)
        if best.is_accurate:
            return 0.0
        residuals = equation.residuals(values)
        if residuals.largest <= threshold:
            self._is_tried = True
            self._try_margins(values, residuals, is_last=threshold == math.inf)
            shortfall = 4 * min(max(best.excess, 1), 1e3)
            self._threshold = max(FLOOR, min(self._threshold, residuals.largest / shortfall))
        return residuals.largest

    def _try_interval_iteration(self, values: Vector) -> None:
        """Only once, and on values that sweeps could find."""
        may_sweep, self._may_sweep, extent = self._may_sweep, False, self.best.extent
        if not may_sweep or self.search.factors is not None:
            return
        values = np.minimum(values, extent.high)  # a near end component keeps whatever a method overshot by
        for distance in (0.0, NEAR_CERTAINTY) if 0 < extent.high < math.inf else (0.0,):
            guess = Guess(values, distance, GUESS_GROWTH * self.search.converged)
            if self.best.offer(by_interval_iteration(self.equation, extent, guess)):
                return

    def _try_margins(self, values: Vector, residuals: Residuals, *, is_last: bool) -> None:
        best, candidate = self.best, Candidate.of(self.equation, values, residuals)

        def holds(margin: Vector, first_part: Vector | None) -> bool:
            return best.offer(by_margin(candidate, margin, first_part))

        margins = MarginSearch(self.search, candidate.needs, residuals, holds, best.certificate)
        margins.from_values(values, self.equation.rewards)
        if not best.is_accurate:
            ceiling = math.inf if is_last else USELESS_WIDTH * np.abs(candidate.values).max()
            margins.by_solving(ceiling or math.inf, may_split=self.equation.base is not None)
