"""The best gain of each state: that of each end component, and then the choice of where to settle."""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH
from bellwright.graph.components import strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.groups import OUTSIDE
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model import ModelError
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.undiscounted.average.gains import Gains
from bellwright.solvers.undiscounted.average.passes import tighten
from bellwright.solvers.undiscounted.equation import Equation
from bellwright.solvers.undiscounted.job import Bounds, Job, Outcome
from bellwright.solvers.undiscounted.reach import at_best
from bellwright.solvers.undiscounted.stopping.problem import Stopping
from bellwright.solvers.undiscounted.stopping.solver import solve_stopping

STAGES = 8  # with several components, each stage may use this part of the width
NOISE = 1000 * UNIT_ROUNDOFF  # of the largest reward: gains that cancel are not expected to come closer than this


class Settling:
    """Every policy ends up in an end component, so a state's gain is the mean of the gains where it settles."""

    def __init__(self, job: Job, graph: Graph, equation: Equation, classes: EndComponents) -> None:
        self.job, self.graph, self.classes = job, graph, classes
        self.gains = Gains(graph, equation, classes)
        self.reward_spread = self.gains.upper.max() - self.gains.lower.min()
        self.is_closed = ~self._holding(~classes.inner)

    def solve(self) -> Outcome:
        job, gains, needed = self.job, self.gains, self._may_be_best()
        has_choices = not gains.equation.is_chain  # a chain has a quicker last resort than fractions
        # Gains of both signs can cancel in a state that mixes them, which then needs more of their digits.
        for share in (1.0,) if self.classes.size == 1 else (1 / STAGES, 0.0):
            tighten(job, gains, needed, partial(self._wanted, share=share))
            floor = FLOAT_WIDTH * np.maximum(gains.upper, -gains.lower)
            enough = np.maximum(self._wanted(gains.lower, gains.upper), floor)
            is_stiff = needed & (gains.upper - gains.lower > enough)
            if is_stiff.any() and has_choices and not job.problem.run.is_over() and gains.use_fractions(is_stiff):
                job.techniques.add("exact fractions")
            bounds, is_accurate = self._from_gains(needed)
            if is_accurate or job.problem.run.is_over():
                return Outcome(bounds, is_accurate)
            needed = needed | (gains.upper >= self._per_class(bounds.lower))
        noise = 0.0 if job.problem.tolerance.absolute else NOISE * np.abs(gains.equation.rewards).max()
        enough = np.maximum(self._wanted(bounds.lower, bounds.upper), noise)
        return Outcome(bounds, False, bool((bounds.upper - bounds.lower > enough).any()))

    def _wanted(self, lower: Vector, upper: Vector, share: float = 1.0) -> Vector | float:
        """The usual rule, except that the spread of the rewards stands in where all states may have the same gain."""
        if self.job.problem.tolerance.absolute is not None:
            return share * self.job.problem.tolerance.absolute
        size, spread = np.maximum(np.maximum(lower, -upper), 0), lower.max() - upper.min()
        spread = min(spread, self.reward_spread) if spread > 0 else self.reward_spread
        wanted: Vector = np.maximum(RELATIVE_WIDTH * np.minimum(size, spread), FLOAT_WIDTH * size)
        return share * wanted

    def _may_be_best(self) -> Mask:
        """The components that their rewards alone do not rule out as places to settle."""
        gains = self.gains
        if (self.is_closed | (gains.lower == gains.upper)).all():
            return np.ones(self.classes.size, np.bool_)
        return gains.upper >= self._per_class(self._best_of(gains.lower).lower)

    def _from_gains(self, solved: Mask) -> tuple[Bounds, bool]:
        """The bounds that those on the components give, and whether they are as close as is wanted."""
        gains, graph, size = self.gains, self.graph, self.graph.dynamics.n_states
        least, most = gains.lower[self.is_closed].min(keepdims=True), gains.upper.max(keepdims=True)
        is_accurate = bool(np.all(most - least <= self._wanted(least, most)))
        if is_accurate or self.classes.size == 1:
            lower, upper = np.full(size, least[0]), np.full(size, most[0])
            return Bounds(lower, upper, self._policy(upper, gains.lower >= least, None)), is_accurate

        top = self._best_of(gains.upper)
        upper = np.minimum(top.upper, most)
        leaves = self._holding(graph.pairs_among(top.choice) & ~self.classes.inner)
        surest = np.where(self.classes.spread(~leaves), gains.choice, top.choice)
        stays = ~leaves | (solved & (gains.upper >= self._per_class(top.lower)))
        # Pairs that merely look as good could add up to a loss, so the policy that they give is checked.
        for choice in (self._policy(upper, stays, top), surest):
            is_known = np.array_equal(choice, surest) and np.array_equal(gains.lower[~leaves], gains.upper[~leaves])
            lower = np.maximum(top.lower if is_known else self._earned(choice), gains.lower.min())
            if is_accurate := bool(np.all(upper - lower <= self._wanted(lower, upper))):
                break
            explained = 2 * (gains.upper - gains.lower)[stays].max()
            if np.array_equal(choice, surest) or np.all(lower >= top.lower - explained):
                break
        return Bounds(lower, upper, choice), is_accurate

    def _best_of(self, gains: Vector) -> Bounds:
        """The best mean of these gains that each state can reach."""
        classes, everything = self.classes, np.ones(self.graph.dynamics.n_pairs, np.bool_)
        return self._mean(~classes.spread(self.is_closed), everything, classes, gains, classes.states)

    def _on_the_way(self, gain: Vector, stays: Mask, kept: Mask) -> Index | None:
        """The kept pairs that gather most reward above the gain before a component that stays, plus the bias there.

        It is None if they are not proven to arrive.
        """
        classes, graph = self.classes, self.graph
        may_stop, level = classes.spread(stays), self._level(stays & ~self.is_closed)
        problem = Stopping(
            graph=graph,
            rewards=self.gains.equation.rewards - gain[graph.dynamics.pair_state],
            is_open=~classes.spread(stays & self.is_closed),
            kept=kept & ~(classes.inner & graph.pairs_at(may_stop)) | level.inner,
            merged=level,
            known=self.gains.bias,
            choice=self.gains.choice,
            may_stop=may_stop,
        )
        try:
            lower, _, choice = solve_stopping(
                self.job.aside(), problem, lambda lower, upper: RELATIVE_WIDTH * np.maximum(lower, -upper).max()
            ).bounds
        except ModelError:  # that total is too large for floating point, which is no reason to refuse the gain
            return None
        return choice if np.isfinite(lower).all() else None

    def _level(self, among: Mask) -> EndComponents:
        """The components in which every pair earns the gain, so that a policy can walk to the best exit for free."""
        classes, graph, gains = self.classes, self.graph, self.gains
        if (among := among & (gains.lower == gains.upper)).any():
            earns_less = gains.equation.rewards < classes.spread(gains.upper)[graph.dynamics.pair_state]
            among &= ~self._holding(classes.inner & earns_less)
        if not among.any():
            return EndComponents.none(graph)
        states = classes.spread(among)
        return classes._replace(
            of_state=np.where(states, classes.of_state, np.int32(OUTSIDE)), inner=classes.inner & graph.pairs_at(states)
        )

    def _per_class(self, numbers: Vector) -> Vector:
        gathered = np.empty(self.classes.size + 1)
        gathered[self.classes.of_state] = numbers
        return gathered[:-1]

    def _policy(self, gain: Vector, stays: Mask, top: Bounds | None) -> Index:
        """Of the policies that keep the gain, one that earns most on the way. The gain alone would leave that open."""
        graph, dynamics, gains = self.graph, self.graph.dynamics, self.gains
        if dynamics.n_pairs == dynamics.n_states or self.classes.spread(stays & self.is_closed).all():
            return graph.or_first(gains.choice)
        kept = np.ones(dynamics.n_pairs, np.bool_)
        if top is not None:
            ahead = CpuBellman(dynamics, gains.equation.rewards, 1.0).expect(gain)
            noise = (dynamics.row_error + 4 * UNIT_ROUNDOFF) * 2 * np.abs(ahead)
            kept = (ahead + noise >= top.lower[dynamics.pair_state]) | graph.pairs_among(top.choice)
        if (choice := self._on_the_way(gain, stays, kept)) is None:
            choice = graph.attractor_policy(graph.reaching(self.classes.spread(stays), kept), kept)
        return np.where(choice == NO_PAIR, gains.choice, choice)

    def _earned(self, choice: Index) -> Vector:
        """A lower bound on the gain of a policy that follows the components' own policies wherever it settles."""
        taken = self.graph.pairs_among(choice)
        components = strong_components(self.graph.dynamics, taken)
        is_recurrent = components.is_closed[components.of_state]
        return self._mean(~is_recurrent, taken, EndComponents.none(self.graph), self.gains.lower, is_recurrent).lower

    def _mean(self, is_open: Mask, kept: Mask, merged: EndComponents, gains: Vector, may_stop: Mask) -> Bounds:
        """States that are sure of the best gain, or that can only get the worst, are left to the graph."""
        graph, known = self.graph, self.classes.spread(gains)
        settled, going = known[may_stop], kept & graph.pairs_at(is_open)
        _, is_best, heading, _ = at_best(graph, may_stop & (known == settled.max()), going)
        is_worst = ~graph.reaching(may_stop & (known > settled.min()), going).states
        problem = Stopping(
            graph=graph,
            is_open=is_open & ~is_best & ~is_worst,
            kept=kept,
            merged=merged,
            known=np.where(is_best, settled.max(), np.where(is_worst, settled.min(), known)),
            choice=graph.or_first(np.where(heading == NO_PAIR, self.gains.choice, heading)),
            may_stop=may_stop,
        )
        ceiling = np.max(self._wanted(settled, settled))
        return solve_stopping(
            self.job.aside(), problem, lambda *bounds: np.minimum(self._wanted(*bounds), ceiling) / STAGES
        ).bounds

    def _holding(self, pairs: Mask) -> Mask:
        if not pairs.any():
            return np.zeros(self.classes.size, np.bool_)
        return self.classes.holding(self.graph.states_with(pairs))
