"""Solving a stopping problem: the method that was asked for, and then ever costlier ways past rounding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bellwright.certify import Verdict
from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH
from bellwright.graph.quotient import STOP
from bellwright.graph.reachability import Graph
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.equation import UNDERFLOW, VANISHING, Equation, check_size
from bellwright.solvers.undiscounted.job import Bounds, Job, Outcome, Wanted
from bellwright.solvers.undiscounted.rational import BUDGET, GainingCycleError, TooLargeError, solve_exactly
from bellwright.solvers.undiscounted.stopping.plateaus import flattened
from bellwright.solvers.undiscounted.stopping.problem import Reduction, Stopping
from bellwright.solvers.undiscounted.stopping.proof import Proof
from bellwright.solvers.undiscounted.stopping.record import Record
from bellwright.solvers.undiscounted.stopping.search import SETTLED, Search

FLATNESS = (1e-9, 1e-11, 1e-7)  # of its value: a flatter plateau overstates less, but leaves more room to dawdle
REFINEMENTS = 20  # one follows another while they find better policies, which rounding had hidden
ROUGHLY_SETTLED = 1e-9  # sweeps may stop at this change if there is one cycle, since the errors of several add up


def solve_stopping(job: Job, problem: Stopping, wanted: Wanted | None = None) -> Outcome:
    """The bounds are as close as `wanted`, which by default is what the user asked for."""
    if not problem.is_open.any():
        return Outcome(Bounds(problem.known, problem.known.copy(), problem.choice), True)
    solver = _Solver(job, problem, wanted)
    solver.iterate()
    remedies = solver.remedies()
    while solver.is_lacking() and (remedy := next(remedies, None)):
        with suppress(TooLargeError, GainingCycleError):
            remedy()
    return solver.outcome()


def solve_cancelling(job: Job, problem: Stopping) -> tuple[Outcome, Mask]:
    """Where some cycles may neither gain nor lose: the best policy that ends, and the pairs that tie with it."""
    solver = _Solver(job, problem, None)
    origin, tight = solver.reduction.quotient.origin, problem.merged.inner & problem.graph.pairs_at(problem.is_open)
    tight[origin[solver.use_fractions() & (origin != STOP)]] = True
    return solver.outcome(), tight


class _Solver:
    def __init__(self, job: Job, problem: Stopping, wanted: Wanted | None) -> None:
        asked, tol = job.problem, job.problem.tolerance.absolute
        self.job, self.reduction = job, (reduction := Reduction(problem, job.process.error.rows))
        self.equation, is_default = reduction.equation, wanted is None and tol is None
        self.record = Record(self.equation, reduction.extent, wanted or partial(_as_asked, tol))
        settled = max(SETTLED, ROUGHLY_SETTLED / max(reduction.n_cycles, 1)) if is_default else SETTLED
        self.search = Search(Graph(self.equation.dynamics), job.process.operator, job.techniques, settled)
        self.values = None if asked.start_values is None else reduction.per_node(asked.start_values)
        self.choice = None if asked.start_choice is None else reduction.project(asked.start_choice)

    def outcome(self) -> Outcome:
        return Outcome(self.reduction.lift(self.record.bounds), self.record.is_accurate, self.is_lacking())

    def is_lacking(self) -> bool:
        """Whether the bounds are too wide in a way that more precision can mend."""
        record, rewards, asked = self.record, self.equation.rewards, self.job.problem
        if record.is_accurate or asked.run.is_over():
            return False
        (lower, upper, _), floor = record.bounds, VANISHING
        if (
            asked.tolerance.absolute is None and rewards.min() < 0 < rewards.max()
        ):  # a value may cancel to 0, and have no digits
            floor = max(floor, FLOAT_WIDTH * np.abs(rewards[rewards != 0]).min())
        enough = np.maximum(record.wanted(lower, upper), floor + FLOAT_WIDTH * np.minimum(np.abs(lower), np.abs(upper)))
        return record.gap == np.inf or bool((upper - lower > enough).any())

    def remedies(self) -> Iterator[Callable[[], object]]:
        lower, upper, _ = self.record.bounds
        # Bounds that are this close beside the largest value suffer from cancelling, and not from a long wait.
        if not self.record.gap < RELATIVE_WIDTH * np.maximum(lower, -upper).max():
            yield self.eliminate
        for _ in range(REFINEMENTS):
            earned = self.record.bounds.lower
            yield self.refine
            if np.allclose(self.record.bounds.lower, earned, RELATIVE_WIDTH, 0):
                break
        yield from (partial(self.flatten, flatness) for flatness in FLATNESS)
        yield self.refine
        yield self.use_fractions

    def iterate(self) -> None:
        self._drive(self.equation, None, self.job.problem.method, self.values, self.choice)

    def eliminate(self) -> None:
        """This settles a chain, and gives a decision process its lower bounds."""
        choice = self._policy()
        if (factors := self.search.factorize(choice)) is not None:
            self.values = self.record.offer_policy(self.equation, choice, factors)

    def refine(self) -> None:
        """Solve for what the values lack. That is tiny, and so is its rounding."""
        assert self.values is not None
        self.job.techniques.add("refinement")
        values = self.values
        self._drive(self.equation.remainder(values), values, "auto", None, self._policy())
        if not np.abs(self.values - values).max() <= np.abs(values).max():  # rounding has swamped the correction
            self.values = values
        if self.is_lacking():
            self.eliminate()

    def flatten(self, flatness: float) -> None:
        """Bound the values from above by those of a problem in which no policy can dawdle."""
        assert self.values is not None
        if self.equation.is_chain or not self.values.any():
            return
        if found := flattened(self.equation, self.values, flatness):
            self.job.techniques.add("merged plateaus")
            (problem, node), wanted = found, self.record.wanted
            width = np.max(wanted(self.values, self.values)) / np.abs(self.values).max() / 4
            solver = _Solver(self.job.aside(), problem, lambda lower, upper: width * np.maximum(lower, -upper).clip(0))
            solver.iterate()
            if solver.is_lacking():
                solver.refine()
            self.record.cap(solver.outcome().bounds.upper[node])

    def use_fractions(self) -> Mask:
        """Return the pairs that are exactly as good as the chosen ones."""
        if not self.equation.is_exact:
            raise TooLargeError
        # Fractions fill in at least as floats do, and that is quick to find out.
        factors = self.search.factorize(choice := self._policy())
        if factors is None or factors.plan.entries**2 > BUDGET * len(choice):
            raise TooLargeError
        values, choice, is_tight = solve_exactly(self.equation, choice)
        self.job.techniques.add("exact fractions")
        check_size(values)
        margin = UNIT_ROUNDOFF * np.abs(values) + UNDERFLOW
        self.record.offer_around(values, margin, margin, choice)
        return is_tight

    def _policy(self) -> Index:
        """The latest one that was evaluated, or else the greedy one, made to end."""
        if self.choice is None:
            values = np.zeros(self.equation.dynamics.n_states) if self.values is None else self.values
            self.choice = self.equation.advantages(values).choice
        return self.search.ending(self.choice)

    def _drive(
        self, equation: Equation, base: Vector | None, method: str, values: Vector | None, choice: Index | None
    ) -> None:
        run, search = self.job.problem.run, self.search
        proof = Proof(equation, search.bellman(equation), search, self.record, run, base)
        proposals = self._noting_policies(search.named(method, proof.bellman, equation, values, choice))
        run.drive(proposals, proof, partial(self._round, proof) if self.job.round_of else None)
        proof.bounds()
        self.values = proof.values()
        self.choice = None if self.choice is None else proof.bellman.space.get(self.choice)

    def _noting_policies(self, proposals: Proposals) -> Proposals:
        with suppress(StopIteration):
            proposal = next(proposals)
            while True:
                self.choice = proposal.policy
                proposal = proposals.send((yield proposal))

    def _round(self, proof: Proof, proposal: Proposal, verdict: Verdict) -> Round:
        assert self.job.round_of is not None
        choice = proposal.backup.choice if proposal.policy is None else proposal.policy
        bounds = Bounds(*verdict.certificate().interval, proof.bellman.space.get(choice))
        return self.job.round_of(self.reduction.per_state(proof.values()), self.reduction.lift(bounds).certificate())


def _as_asked(tol: float | None, lower: Vector, upper: Vector) -> Vector | float:
    """The sink is worth 0, so the spread of the values is never less than a value's own size."""
    return RELATIVE_WIDTH * np.maximum(np.maximum(lower, -upper), 0) if tol is None else tol
