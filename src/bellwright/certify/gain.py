"""Bounds on the gain, or long-run reward per step, and on the bias. docs/undiscounted-proofs.md has the arguments.

On a set of states that no pair leaves, and for any `h`, the best gain lies between the least and the most of
`T h - h`, and the greedy policy earns at least the least (Odoni's bounds). A certificate here has an interval for
each such set, and a pair for each state.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import Equation
from bellwright.certify.interval import Certificate, Interval
from bellwright.certify.tolerance import check_size
from bellwright.graph.components import strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.groups import greatest_by, ranges_by
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.linear.elimination import eliminate
from bellwright.model import Rows
from bellwright.operators import Backup, Bellman, Range
from bellwright.operators.devices import OperatorFactory
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, positions, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.limits import Limits
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, padded
from bellwright.runtime.threads import gather


class ClosedSets(NamedTuple):
    """An equation whose states fall into sets that no pair leaves, such as end components with their inner pairs."""

    equation: Equation
    label: Index  # the set of each state
    size: int  # how many sets there are

    @classmethod
    def within(cls, equation: Equation, states: Mask, pairs: Index, label: Index) -> ClosedSets:
        """Only these states with these pairs, which must lead to no other. `label` is for those states."""
        smaller = equation.dynamics.restrict(positions(states), pairs)
        return cls(equation.with_pairs(pairs, smaller), label.astype(np.int32, copy=False), int(label.max()) + 1)

    def per_state(self, per_set: Vector) -> Vector:
        return per_set if self.size == 1 else per_set[self.label]

    def per_pair(self, per_set: Vector) -> Vector:
        return per_set if self.size == 1 else gather(per_set[self.label], self.equation.dynamics.pair_state)

    def ranges(self, per_state: Vector) -> tuple[Vector, Vector]:
        """The least and the greatest number in each set."""
        return ranges_by(self.label, self.size, per_state)


def by_rewards(equation: Equation, components: EndComponents) -> Certificate:
    """Odoni's bounds for `h = 0`, which have no rounding. States outside the components get NO_PAIR."""
    first_pair, inner = equation.dynamics.first_pair, frozen(components.inner)
    least, most = _reward_bounds(equation)
    surest, choice = _best_rewards(first_pair, inner, frozen(least))
    lower, upper = components.ranges(surest)
    if most is not least:
        upper = components.ranges(_best_rewards(first_pair, inner, frozen(most))[0])[1]
    return Certificate(Interval(lower, upper), choice)


class Correction(NamedTuple):
    """A discounted equation whose solution `e` makes `bias + e` a better bias.

    A discount just below 1 makes every linear system regular. Each residual falls short of that of `bias + e` by
    `centre + (1 - discount) P e`, or by up to twice its pair's error less than that.
    """

    sets: ClosedSets
    operator: Bellman
    centre: Vector  # a guess at each set's gain, without which `e` would be huge
    reward_errors: Vector | None  # which have been added, so that a poor pair's large one reaches no bound

    @classmethod
    def of(cls, sets: ClosedSets, bias: Vector, centre: Vector, discount: float, make: OperatorFactory) -> Correction:
        equation = sets.equation.remainder_by_pair(bias, precisely=False) if bias.any() else sets.equation
        errors = equation.reward_errors
        rewards = equation.rewards if errors is None else equation.rewards + padded(errors)
        return cls(sets, make(equation.dynamics, rewards - sets.per_pair(centre), discount), centre, errors)


class GainBounds(NamedTuple):
    """What a backup proves of each set's gain, and what the width is made of."""

    interval: Interval  # the backup's own choice earns the lower bounds
    span: Vector  # of the residual: the part that solving further would remove
    floor: Vector  # the rest
    rounding: Vector  # the part of that which is the backup's own error


def by_backup(correction: Correction, backup: Backup) -> GainBounds:
    """Odoni's bounds from one backup of any correction."""
    sets, operator, centre, reward_errors = correction
    get, regularisation = operator.space.get, 1 - operator.discount
    check_size(backup.extent.magnitude)
    # `low` and `high` are the range of the residual in each set, and `least` and `most` that of the image.
    if sets.size == 1:
        low, high, least, most = np.array([*backup.residual, *backup.extent])[:, None]
    else:
        image = get(backup.image)
        (low, high), (least, most) = sets.ranges(image - get(backup.values)), sets.ranges(image)
    rounding = 2 * operator.rounding.of(backup) + 4 * UNIT_ROUNDOFF * np.abs(centre)
    rounding += 2 * sets.equation.error.rows * (most - least + high - low)
    overstated = 0.0 if reward_errors is None else padded(2 * sets.ranges(reward_errors[get(backup.choice)])[1])
    lower = centre + (low + regularisation * (least - high) - rounding - overstated)
    upper = centre + (high + regularisation * (most - low) + rounding)
    floor = regularisation * (most - least) + 2 * rounding + overstated
    return GainBounds(Interval(lower, upper), high - low, floor, rounding)


def odoni(equation: Equation, backup: Backup) -> tuple[Range, float]:
    """Bounds on the gains of all states from a discounted backup, and the part of each that is for rounding."""
    check_size(backup.extent.magnitude)
    residual = equation.operator.space.range(backup.image - equation.operator.discount * backup.values)
    size = backup.extent.magnitude + backup.residual.magnitude + residual.magnitude
    error = padded(equation.error_of(backup) + 4 * UNIT_ROUNDOFF * size) + (SMALLEST_NORMAL if size else 0.0)
    return Range(residual.low - error, residual.high + error), error


def by_best_class(sets: ClosedSets, bias: Vector) -> Certificate:
    """Lower bounds from the greedy policy's best closed class alone. Every state must be able to get there."""
    equation, graph = sets.equation, Graph(sets.equation.dynamics)
    estimate, abs_error, _, choice, _ = equation.residuals(bias)
    classes = strong_components(graph.dynamics, graph.pairs_among(choice))
    earned = ranges_by(classes.of_state, len(classes), (estimate - abs_error)[choice])[0]
    # The bound from a bias of 0 has no rounding, which makes a gain of 0 exact.
    earned = np.maximum(earned, ranges_by(classes.of_state, len(classes), _reward_bounds(equation)[0][choice])[0])
    return _towards_best_class(sets, graph, choice, np.where(classes.is_closed, earned, -np.inf)[classes.of_state])


def by_renewal_of_policy(sets: ClosedSets, choice: Index, limits: Limits) -> Certificate | None:
    """The same for any policy, with its closed classes' gains `by_renewal`."""
    assert sets.equation.is_policy(choice)
    graph = Graph(sets.equation.dynamics)
    classes = strong_components(graph.dynamics, graph.pairs_among(choice))
    is_recurrent = classes.is_closed[classes.of_state]
    label = (np.cumsum(classes.is_closed) - 1)[classes.of_state[is_recurrent]]
    found = by_renewal(ClosedSets.within(sets.equation, is_recurrent, choice[is_recurrent], label), limits)
    if found is None:
        return None
    earned = np.full(len(choice), -np.inf)
    earned[is_recurrent] = np.fmax(found[0].lower, -np.inf)[label]
    return _towards_best_class(sets, graph, choice, earned)


def by_renewal(sets: ClosedSets, limits: Limits) -> tuple[Interval, Vector] | None:
    """A chain's gains, however slowly it mixes: the reward over the steps between two visits to a reference state.

    A guess at the bias comes with them. It is None if elimination would take too long.
    """
    chain, label = sets.equation, sets.label
    rows, is_reference = chain.dynamics.pair_rows(), np.zeros(len(label), np.bool_)
    if (references := likeliest_states(rows, label, limits)) is None:
        return None
    is_reference[references] = True
    if (factors := eliminate(rows, is_reference, limits=limits)) is None:
        return None
    leaving = rows.take(references)
    first_steps = sums_by(leaving.successors, leaving.probabilities, len(label))
    visits, rounding, _ = factors.bounded(first_steps, transposed=True)
    rel_error = chain.visit_error + 2 * (len(label) + len(leaving.successors) + 8) * UNIT_ROUNDOFF
    visit_errors = rounding * (1 + rel_error) + rel_error * visits
    steps, step_error = sums_by(label, visits), sums_by(label, visit_errors)
    # Measured from the reward nearest to 0, which keeps the digits of a rare event and of a large constant alike.
    origin = np.clip(0.0, *sets.ranges(chain.rewards))
    excess = chain.rewards - origin[label]
    mean = sums_by(label, visits * excess) / steps
    sum_error = visit_errors * np.abs(excess)
    if (reward_errors := chain.reward_errors) is not None:
        sum_error += (visits + visit_errors) * reward_errors
    abs_error = (sums_by(label, sum_error) + np.abs(mean) * step_error) / (steps - step_error)
    abs_error = np.where(steps > 2 * step_error, abs_error + SMALLEST_NORMAL, np.inf)
    gain = origin + mean
    bias = factors.solve(np.where(is_reference, 0.0, excess - mean[label]))
    return Interval.within(gain, abs_error + 2 * UNIT_ROUNDOFF * np.abs(gain)), bias


def likeliest_states(rows: Rows, label: Index, limits: Limits) -> Index | None:
    """The most visited state of each closed class: any would do as a reference, but this one loses fewest digits."""
    if (factors := eliminate(rows, may_kill=True, limits=limits)) is None:
        return None
    return greatest_by(label, int(label.max()) + 1, factors.solve_transposed(np.ones(len(label))))


def less(chain: Equation, amount: Vector | float, abs_error: Vector | float = 0.0) -> Equation:
    """The chain with an amount, such as its gain, taken from each reward."""
    rewards, earlier = chain.rewards - amount, chain.reward_errors
    errors = abs_error + UNIT_ROUNDOFF * np.abs(rewards) + (0.0 if earlier is None else earlier)
    return chain.with_rewards(rewards, padded(errors))


def total_by_residual(sets: ClosedSets, references: Index, guess: Vector, nearness: Vector) -> Interval | None:
    """A chain's expected total before the reference state of each set.

    The `guess` is off by its residual once for each step. `nearness` counts those steps, if it rises with each.
    """
    chain = sets.equation
    guess, nearness = (vector - sets.per_state(vector[references]) for vector in (guess, nearness))
    rise, rise_error, *_ = chain.with_rewards(np.zeros(len(guess))).residuals(nearness)
    rise[references] = np.inf
    least_rise = sets.ranges(rise - rise_error)[0]
    if not least_rise.min() > 0:
        return None
    residual, abs_error, *_ = chain.residuals(guess)
    most_residual = sets.ranges(np.abs(residual) + abs_error)[1]
    steps = np.abs(nearness) / sets.per_state(least_rise)
    return Interval.within(guess, sets.per_state(most_residual) * steps + SMALLEST_NORMAL)


def bias_from(total: Interval, its_mean: Interval) -> Interval:
    """The bias, from the total of reward less gain before a reference state, and the long-run average of that."""
    lower, upper = total.lower - its_mean.upper, total.upper - its_mean.lower
    return Interval(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf))


def _reward_bounds(equation: Equation) -> tuple[Vector, Vector]:
    """The least and the most that each exact reward can be: the same array, if they are exact."""
    rewards, errors = equation.rewards, equation.reward_errors
    if errors is None:
        return rewards, rewards
    least, most = np.nextafter(rewards - errors, -np.inf), np.nextafter(rewards + errors, np.inf)
    return np.where(errors > 0, least, rewards), np.where(errors > 0, most, rewards)


def _towards_best_class(sets: ClosedSets, graph: Graph, choice: Index, earned: Vector) -> Certificate:
    """`earned` is a lower bound on the policy's gain in its closed classes, and minus infinity elsewhere."""
    best, taken = sets.ranges(earned)[1], graph.pairs_among(choice)
    leads_there = graph.reaching(earned == best[sets.label], taken).states
    if not leads_there.all():
        choice = np.where(leads_there, choice, graph.attractor_policy(graph.reaching(leads_there), np.ones_like(taken)))
    return Certificate(Interval(best, np.full(sets.size, np.inf)), choice)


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
