"""The multichain gain of each state: that of each end component, and then the choice of which to end in."""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify import Certificate, Equation, InputError, Interval
from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH
from bellwright.graph.components import strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.groups import OUTSIDE
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.problem import Problem
from bellwright.solvers.undiscounted.gains import ComponentGains
from bellwright.solvers.undiscounted.reach import under_some_policy
from bellwright.solvers.undiscounted.reduction import ShortestPath
from bellwright.solvers.undiscounted.shortest_path import solve_shortest_path

STAGES = 8  # with several components, each stage may use this part of the width
NOISE = 1000 * UNIT_ROUNDOFF  # of the largest reward: gains that cancel are not expected to come closer than this


class MultichainGain:
    """Every policy ends up in an end component, so a state's gain is the mean of the gains of those that it ends in."""

    def __init__(self, problem: Problem, graph: Graph, equation: Equation, components: EndComponents) -> None:
        self.problem, self.graph, self.equation, self.components = problem, graph, equation, components
        self.gains = ComponentGains(graph, equation, components)
        self.reward_spread = self.gains.upper.max() - self.gains.lower.min()
        self.is_closed = ~self._holding(~components.inner)

    def solve(self) -> tuple[Certificate, bool]:
        """The best bounds that can be had, and whether they meet the problem's tolerance."""
        problem, gains, needed = self.problem, self.gains, self._may_be_best()
        # Gains of both signs can cancel in a state that mixes them, which then needs more of their digits.
        for share in (1.0,) if self.components.size == 1 else (1 / STAGES, 0.0):
            gains.tighten(problem, needed, partial(self._wanted, share=share))
            if not self.equation.is_chain:  # a chain has a quicker last resort than fractions
                enough = np.maximum(self._wanted(gains.interval), FLOAT_WIDTH * gains.interval.magnitudes)
                gains.use_fractions(problem, needed & (gains.upper - gains.lower > enough))
            certificate, is_accurate = self._from_gains(needed)
            if is_accurate or problem.run.is_over():
                break
            needed = needed | (gains.upper >= self._per_component(certificate.interval.lower))
        return certificate, is_accurate

    def needs_precision(self, interval: Interval) -> bool:
        """Whether these bounds are wider than the rounding of the rewards themselves explains."""
        noise = 0.0 if self.problem.tolerance.absolute else NOISE * np.abs(self.equation.rewards).max()
        return bool((interval.widths > np.maximum(self._wanted(interval), noise)).any())

    def _wanted(self, interval: Interval, share: float = 1.0) -> Vector | float:
        """The tolerance, except that the spread of the rewards stands in where all states may have the same gain."""
        spread = interval.lower.max() - interval.upper.min()
        spread = min(spread, self.reward_spread) if spread > 0 else self.reward_spread
        return share * self.problem.tolerance.widths(interval, spread)

    def _is_close(self, interval: Interval) -> bool:
        return bool((interval.upper - interval.lower <= self._wanted(interval)).all())

    def _may_be_best(self) -> Mask:
        """The components that their rewards alone do not rule out as places to end in."""
        gains = self.gains
        if (self.is_closed | (gains.lower == gains.upper)).all():
            return np.ones(self.components.size, np.bool_)
        return gains.upper >= self._per_component(self._best_mean(gains.lower).interval.lower)

    def _from_gains(self, solved: Mask) -> tuple[Certificate, bool]:
        """The bounds that those on the components give, and whether they are as close as is wanted."""
        gains, graph, size = self.gains, self.graph, self.graph.dynamics.n_states
        least, most = gains.lower[self.is_closed].min(keepdims=True), gains.upper.max(keepdims=True)
        is_accurate = self._is_close(Interval(least, most))
        if is_accurate or self.components.size == 1:
            interval = Interval(np.full(size, least[0]), np.full(size, most[0]))
            return Certificate(interval, self._policy(interval.upper, gains.lower >= least, None)), is_accurate

        hoped = self._best_mean(gains.upper)
        upper = np.minimum(hoped.interval.upper, most)
        leaves = self._holding(graph.pairs_among(hoped.choice) & ~self.components.inner)
        surest = np.where(self.components.spread(~leaves), gains.choice, hoped.choice)
        stays = ~leaves | (solved & (gains.upper >= self._per_component(hoped.interval.lower)))
        # Pairs that merely look as good could add up to a loss, so the policy that they give is checked.
        for choice in (self._policy(upper, stays, hoped), surest):
            is_surest = np.array_equal(choice, surest)
            is_as_hoped = is_surest and np.array_equal(gains.lower[~leaves], gains.upper[~leaves])
            lower = np.maximum(hoped.interval.lower if is_as_hoped else self._earned(choice), gains.lower.min())
            is_accurate = self._is_close(Interval(lower, upper))
            if is_accurate or is_surest:
                break
            explained = 2 * (gains.upper - gains.lower)[stays].max()
            if np.all(lower >= hoped.interval.lower - explained):
                break
        return Certificate(Interval(lower, upper), choice), is_accurate

    def _best_mean(self, gains: Vector) -> Certificate:
        """The best mean of these gains that each state can reach."""
        components, everything = self.components, np.ones(self.graph.dynamics.n_pairs, np.bool_)
        is_open = ~components.spread(self.is_closed)
        return self._mean(gains, is_open=is_open, kept=everything, merged=components, may_stop=components.states)

    def _earned(self, choice: Index) -> Vector:
        """A lower bound on the gain of a policy that follows the components' own policies wherever it ends."""
        taken, none = self.graph.pairs_among(choice), EndComponents.none(self.graph)
        classes = strong_components(self.graph.dynamics, taken)
        is_recurrent = classes.is_closed[classes.of_state]
        mean = self._mean(self.gains.lower, is_open=~is_recurrent, kept=taken, merged=none, may_stop=is_recurrent)
        return mean.interval.lower

    def _mean(self, gains: Vector, *, is_open: Mask, kept: Mask, merged: EndComponents, may_stop: Mask) -> Certificate:
        """States that are sure of the best gain, or that can only get the worst, are left to the graph."""
        graph, known = self.graph, self.components.spread(gains)
        endings, going = known[may_stop], kept & graph.pairs_at(is_open)
        best = may_stop & (known == endings.max())
        is_best, towards_best, _ = under_some_policy(graph, best, graph.reaching(best, going), going)
        is_worst = ~graph.reaching(may_stop & (known > endings.min()), going).states
        path = ShortestPath(
            graph=graph,
            error=InputError(self.equation.error.rows),
            is_open=is_open & ~is_best & ~is_worst,
            kept=kept,
            merged=merged,
            known=np.where(is_best, endings.max(), np.where(is_worst, endings.min(), known)),
            choice=graph.or_first(np.where(towards_best == NO_PAIR, self.gains.choice, towards_best)),
            may_stop=may_stop,
        )
        ceiling = np.max(self._wanted(Interval(endings, endings)))

        def goal(interval: Interval) -> Vector | float:
            return np.minimum(self._wanted(interval), ceiling) / STAGES

        return solve_shortest_path(self.problem.subproblem(), path, goal)[0]

    def _policy(self, gain: Vector, stays: Mask, hoped: Certificate | None) -> Index:
        """Of the policies that keep the gain, one that earns most on the way. The gain alone would leave that open."""
        graph, dynamics, gains = self.graph, self.graph.dynamics, self.gains
        if self.equation.is_chain or self.components.spread(stays & self.is_closed).all():
            return graph.or_first(gains.choice)
        kept = np.ones(dynamics.n_pairs, np.bool_)
        if hoped is not None:
            ahead = self.equation.stored.expect(gain)
            noise = (dynamics.row_error + self.equation.error.rows + 4 * UNIT_ROUNDOFF) * 2 * np.abs(ahead)
            kept = (ahead + noise >= hoped.interval.lower[dynamics.pair_state]) | graph.pairs_among(hoped.choice)
        choice = self._on_the_way(gain, stays, kept)
        if choice is None:
            choice = graph.attractor_policy(graph.reaching(self.components.spread(stays), kept), kept)
        return np.where(choice == NO_PAIR, gains.choice, choice)

    def _on_the_way(self, gain: Vector, stays: Mask, kept: Mask) -> Index | None:
        """The kept pairs that gather most reward above the gain before a component that stays, plus the bias there.

        It is None if they are not proven to arrive.
        """
        components, graph, equation = self.components, self.graph, self.equation
        may_stop, level = components.spread(stays), self._level(stays & ~self.is_closed)
        path = ShortestPath(
            graph=graph,
            rewards=equation.rewards - gain[graph.dynamics.pair_state],
            error=InputError.of_pairs(equation.error.rows, equation.reward_errors),
            is_open=~components.spread(stays & self.is_closed),
            kept=kept & ~(components.inner & graph.pairs_at(may_stop)) | level.inner,
            merged=level,
            known=self.gains.bias,
            choice=self.gains.choice,
            may_stop=may_stop,
        )
        try:
            (interval, choice), _ = solve_shortest_path(self.problem.subproblem(), path, _of_largest_value)
        except ModelError:  # that total is too large for floating point, which is no reason to refuse the gain
            return None
        return choice if np.isfinite(interval.lower).all() else None

    def _level(self, among: Mask) -> EndComponents:
        """The components in which every pair earns the gain, so that a policy can walk to the best exit for free."""
        components, graph, gains = self.components, self.graph, self.gains
        among = among & (gains.lower == gains.upper)
        if among.any():
            # No inner pair may earn more than the upper bound, so one that is stored as earning it has no error.
            earns_less = self.equation.rewards < components.spread(gains.upper)[graph.dynamics.pair_state]
            among &= ~self._holding(components.inner & earns_less)
        if not among.any():
            return EndComponents.none(graph)
        states = components.spread(among)
        of_state = np.where(states, components.of_state, np.int32(OUTSIDE))
        return components._replace(of_state=of_state, inner=components.inner & graph.pairs_at(states))

    def _per_component(self, numbers: Vector) -> Vector:
        """The number of any one of its states."""
        gathered = np.empty(self.components.size + 1)
        gathered[self.components.of_state] = numbers
        return gathered[:-1]

    def _holding(self, pairs: Mask) -> Mask:
        if not pairs.any():
            return np.zeros(self.components.size, np.bool_)
        return self.components.holding(self.graph.states_with(pairs))


def _of_largest_value(interval: Interval) -> float:
    return RELATIVE_WIDTH * float(interval.least_magnitudes.max())
