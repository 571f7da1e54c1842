"""What is known of the best gain that each end component offers to a policy that stays in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from bellwright.certify.tolerance import LARGEST_VALUE
from bellwright.graph.components import strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.groups import ranges_by
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, offsets_of, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import gather
from bellwright.solvers.undiscounted.average.renewal import by_renewal
from bellwright.solvers.undiscounted.equation import Equation
from bellwright.solvers.undiscounted.rational import TooLargeError, solve_exactly

EXACT_LEAK = Fraction(1, 2**400)  # sees waits of up to 1e110 steps; a smaller one makes every fraction longer
WELL = 0.01  # of the range of the residual: states this close to its top are where the best gain is to be had
EXACT_PAIRS = 300  # with more, exact arithmetic would only run out of time


class Gains:
    """Bounds for each component, and for each of their states a bias and a pair that earns the lower bound.

    The first bounds are the least and the most of the states' best rewards.
    """

    def __init__(self, graph: Graph, equation: Equation, classes: EndComponents) -> None:
        self.graph, self.equation, self.classes = graph, equation, classes
        best, self.choice = _best_rewards(graph.dynamics.first_pair, frozen(classes.inner), frozen(equation.rewards))
        self.lower, self.upper = classes.ranges(best)
        if equation.reward_error is not None:  # only a chain has these, so there is one for each state
            errors = classes.ranges(equation.reward_error)[1]
            self.lower = np.where(errors > 0, np.nextafter(self.lower - errors, -np.inf), self.lower)
            self.upper = np.where(errors > 0, np.nextafter(self.upper + errors, np.inf), self.upper)
        self.bias = np.zeros(len(best))

    def part(self, needed: Mask) -> Subproblem:
        """The needed components with their inner pairs."""
        classes, equation = self.classes, self.equation
        if classes.size == 1 and classes.inner.all():
            return Subproblem(equation, positions(needed), slice(None), None, classes.of_state, positions(needed))
        is_in = classes.spread(needed)
        states, pairs = positions(is_in), positions(classes.inner & self.graph.pairs_at(is_in)).astype(np.int32)
        label = (np.cumsum(needed, dtype=np.int32) - 1)[classes.of_state[states]]
        anchors = np.empty(np.count_nonzero(needed), np.intp)
        anchors[label[::-1]] = np.arange(len(label))[::-1]
        return Subproblem(_restricted(equation, is_in, pairs), positions(needed), states, pairs, label, anchors)

    def use_best_class(self, part: Subproblem) -> None:
        """A whole component can have the gain of the greedy policy's best closed class, however long the way there."""
        equation, graph = part.equation, Graph(part.equation.dynamics)
        gain, doubt, _, choice, _ = equation.advantages(self.bias[part.states])
        classes = strong_components(graph.dynamics, graph.pairs_among(choice))
        earned = ranges_by(classes.of_state, len(classes), (gain - doubt)[choice])[0]
        if equation.reward_error is None:  # the bound from a bias of 0 has no rounding, which makes a gain of 0 exact
            earned = np.maximum(earned, ranges_by(classes.of_state, len(classes), equation.rewards[choice])[0])
        self._adopt_best_class(part, graph, np.where(classes.is_closed, earned, -np.inf)[classes.of_state], choice)

    def _adopt_best_class(self, part: Subproblem, graph: Graph, earned: Vector, choice: Index) -> None:
        """`earned` is a lower bound on the policy's gain in its closed classes, and minus infinity elsewhere."""
        best, taken = part.ranges(earned)[1], graph.pairs_among(choice)
        leads_there = graph.reaching(earned == best[part.label], taken).states
        if not leads_there.all():
            choice = np.where(
                leads_there, choice, graph.attractor_policy(graph.reaching(leads_there), np.ones_like(taken))
            )
        self.adopt(part, best, choice)

    def use_fractions(self, needed: Mask) -> bool:
        """With exact discounted values `v`, the residual is `leak * P v`, and the leak can be as small as need be."""
        part = self.part(needed)
        if not part.equation.is_exact or len(part.equation.rewards) > EXACT_PAIRS:
            return False
        greedy = part.equation.advantages(self.bias[part.states]).choice
        try:
            means, choice, _ = solve_exactly(part.equation, greedy, EXACT_LEAK)
        except TooLargeError:
            return False
        lower, upper = part.ranges(means)
        self.adopt(part, np.nextafter(lower, -np.inf), choice)
        self.upper[part.numbers] = np.minimum(self.upper[part.numbers], np.nextafter(upper, np.inf))
        return True

    def adopt(self, part: Subproblem, lower: Vector, choice: Index) -> None:
        """Take each better lower bound together with the policy that it was proven for."""
        choice = choice if part.pairs is None else part.pairs[choice]
        if not (is_better := lower > self.lower[part.numbers]).all():
            choice = np.where(is_better[part.label], choice, self.choice[part.states])
        self.choice[part.states], self.lower[part.numbers] = choice, np.fmax(self.lower[part.numbers], lower)

    def use_elimination(self, part: Subproblem) -> bool:
        """Bound the gains of a chain however slowly it mixes, unless its factors would be too large."""
        if (found := by_renewal(part.equation, part.label)) is None:
            return False
        lower, upper, bias = found
        if np.abs(bias).max() < LARGEST_VALUE:
            self.bias[part.states] = bias
        self.lower[part.numbers] = np.fmax(self.lower[part.numbers], lower)
        self.upper[part.numbers] = np.fmin(self.upper[part.numbers], upper)
        return True

    def use_best_well(self, part: Subproblem) -> bool:
        """Be greedy where that looks as good as the upper bound, and head there from the rest, however slowly."""
        equation, graph = part.equation, Graph(part.equation.dynamics)
        gain, _, _, choice, _ = equation.advantages(self.bias[part.states])
        low, high = part.ranges(gain[choice])
        depth = np.minimum(WELL * (high - low), np.maximum(high - self.lower[part.numbers], 0) / 4)
        is_good = gain[choice] >= part.per_state(high - depth)
        choice = np.where(
            is_good, choice, graph.attractor_policy(graph.reaching(is_good), np.ones(len(gain), np.bool_))
        )
        classes = strong_components(graph.dynamics, graph.pairs_among(choice))
        is_recurrent = classes.is_closed[classes.of_state]
        pairs, label = choice[is_recurrent], (np.cumsum(classes.is_closed) - 1)[classes.of_state[is_recurrent]]
        chain = _restricted(equation, is_recurrent, pairs)
        if (found := by_renewal(chain, label.astype(np.int32))) is None:
            return False
        earned = np.full(len(choice), -np.inf)
        earned[is_recurrent] = np.fmax(found[0], -np.inf)[label]
        self._adopt_best_class(part, graph, earned, choice)
        return True


@dataclass(frozen=True)
class Subproblem:
    """Some of the components, as a model of their own."""

    equation: Equation
    numbers: Index  # of the components
    states: Index | slice
    pairs: Index | None  # None if these are all of them
    label: Index  # of each state here: its component's position in `numbers`
    anchors: Index  # a state here of each component

    def per_state(self, per_component: Vector) -> Vector:
        return per_component if len(per_component) == 1 else per_component[self.label]

    def per_pair(self, per_component: Vector) -> Vector:
        per_state = self.per_state(per_component)
        return per_state if len(per_component) == 1 else gather(per_state, self.equation.dynamics.pair_state)

    def ranges(self, per_state: Vector) -> tuple[Vector, Vector]:
        """The least and the greatest number in each component."""
        return ranges_by(self.label, len(self.numbers), per_state)


def _restricted(equation: Equation, states: Mask, pairs: Index) -> Equation:
    """Only these states with these pairs, which must not lead to any other."""
    dynamics, errors = equation.dynamics, equation.reward_error
    first_pair = offsets_of(np.bincount(dynamics.pair_state[pairs], minlength=len(states))[states])
    selected = dynamics.select(pairs, first_pair)
    offsets, successors, probabilities = selected.rows
    rows = Rows.of(offsets, gather(np.cumsum(states, dtype=np.int32) - 1, successors), probabilities)
    errors = None if errors is None else errors[pairs]
    return Equation(replace(selected, rows=rows), equation.rewards[pairs], errors, equation.row_error)


@kernel
def _best_rewards(first_pair: Index, inner: Mask, rewards: Vector) -> tuple[Vector, Index]:
    best, choice = np.full(len(first_pair) - 1, -np.inf), np.full(len(first_pair) - 1, NO_PAIR, np.int32)
    for state in range(len(best)):
        most, chosen = -np.inf, NO_PAIR
        for pair in range(first_pair[state], first_pair[state + 1]):
            if rewards[np.uint32(pair)] > most and inner[np.uint32(pair)]:
                most, chosen = rewards[np.uint32(pair)], pair
        best[state], choice[state] = most, chosen
    return best, choice
