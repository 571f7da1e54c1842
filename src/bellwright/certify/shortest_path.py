"""Bounds on a stochastic shortest path problem. docs/undiscounted-proofs.md has the arguments.

Its equation is `v = max(r + P v)`. State 0 is an absorbing sink worth 0, and every other end component has a negative
gain. A policy is proper if it is sure to reach the sink. Each proof takes a candidate, however that was found.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import Equation, InputError
from bellwright.certify.interval import Certificate, Interval
from bellwright.certify.residuals import NO_NUMBERS, Residuals
from bellwright.certify.tolerance import LARGEST_VALUE, RELATIVE_WIDTH, Goal, check_size
from bellwright.graph.quotient import SINK
from bellwright.linear.elimination import Factors, FaultyElimination
from bellwright.model.dynamics import ONE, Dynamics, Rows
from bellwright.operators import Range
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, padded

PROGRESS = 0.6  # a sweep has to leave less than this share of the wrong guesses, or solving for a margin is quicker
FEW_ENTRIES = 2000  # but a component may take any sweeps that read no more than this in all


def by_signs(may_gain: bool, may_lose: bool, endings: Vector) -> Range:
    """What any proper policy earns, from whether a step on the way may gain or lose, and what each last step earns."""
    return Range(-math.inf if may_lose else float(endings.min()), math.inf if may_gain else float(endings.max()))


class BestBounds:
    """The best that several certificates show together. It starts from the `extent` that `by_signs` gives."""

    def __init__(self, equation: Equation, extent: Range, goal: Goal) -> None:
        self.goal, self.extent, self._first_pair = goal, extent, equation.dynamics.first_pair
        self.gap = math.inf
        self.excess = math.inf  # how many times too wide the bounds are
        self._best: Certificate | None = None
        self._has_policy = False

    @property
    def is_accurate(self) -> bool:
        return self.excess <= 1

    def certificate(self) -> Certificate:
        if self._best is None:
            lower, upper = (np.full(len(self._first_pair) - 1, bound) for bound in self.extent)
            lower[SINK] = upper[SINK] = 0
            self._best = Certificate(Interval(lower, upper), self._first_pair[:-1])
        return self._best

    def offer(self, found: Certificate | None) -> bool:
        """Keep what is better of a certificate, whose arrays it may change. Say whether there was one."""
        if found is None:
            return False
        lower, upper = found.interval
        np.fmax(lower, self.extent.low, out=lower)
        np.fmin(upper, self.extent.high if self._best is None else self._best.interval.upper, out=upper)
        lower[SINK] = upper[SINK] = 0
        if self._has_policy:
            self.cap(upper)
            # A lower bound belongs to its policy, so it replaces that of another one whole or not at all.
            if np.array_equal(self.certificate().choice, found.choice):
                np.fmax(lower, self.certificate().interval.lower, out=lower)
        excess, gap = score(found.interval, self.goal)
        if self._has_policy and self.gap == gap == math.inf:  # no upper bounds compare them, so take who earns more
            is_better = lower.sum() >= self.certificate().interval.lower.sum()
        else:
            is_better = (excess, gap) <= (self.excess, self.gap)
        if is_better:
            self._best, self.excess, self.gap, self._has_policy = found, excess, gap, True
        return True

    def cap(self, upper: Vector) -> None:
        """No policy earns more than this."""
        interval, choice = self.certificate()
        self._best = Certificate(Interval(interval.lower, np.fmin(interval.upper, upper)), choice)
        if self._has_policy:
            self.excess, self.gap = score(self._best.interval, self.goal)


def score(interval: Interval, goal: Goal) -> tuple[float, float]:
    """How many times too wide the bounds are, and their greatest width."""
    with np.errstate(all="ignore"):
        allowed = np.atleast_1d(np.asarray(goal(interval), np.float64))
    return _score(frozen(interval.lower), frozen(interval.upper), frozen(allowed))


@kernel
def _score(lower: Vector, upper: Vector, allowed: Vector) -> tuple[float, float]:
    excess = gap = 0.0
    for state in range(len(lower)):
        if lower[state] != upper[state]:
            width, most = upper[state] - lower[state], abs(allowed[state if len(allowed) > 1 else 0])
            if not width < np.inf:
                return np.inf, np.inf
            if width > excess * most:
                excess = width / most
            gap = max(gap, width)
    return excess, gap


class Candidate(NamedTuple):
    """Values and a policy, with what a margin around them has to cover."""

    values: Vector  # with the equation's base added
    is_rounded: bool  # whether it had one
    choice: Index
    needs: Equation  # its rewards are no less than each pair's residual, nor than minus that of a chosen pair

    @classmethod
    def of(cls, equation: Equation, values: Vector, residuals: Residuals) -> Candidate:
        needs, choice = residuals.estimate.copy(), residuals.choice
        needs[choice] = np.abs(needs[choice])
        needs += residuals.abs_error
        whole = values if equation.base is None else equation.base + values
        return cls(whole, equation.base is not None, choice, equation.with_rewards(needs))


def by_margin(candidate: Candidate, margin: Vector, first_part: Vector | None = None) -> Certificate | None:
    """The check of optimistic value iteration, in both directions: `v - w <= value <= v + w` if `needs + P w < w`.

    `w` is the `margin`, plus any `first_part`: past 1e15 steps no single float is close enough, but the sum of two is.
    """
    needs = candidate.needs if first_part is None else candidate.needs.remainder_by_pair(first_part)
    whole = margin if first_part is None else first_part + margin
    if candidate.values[SINK] or whole[SINK] or not needs.is_superharmonic(margin):
        return None
    if candidate.is_rounded:
        whole = whole + UNIT_ROUNDOFF * np.abs(candidate.values)
    return Certificate(Interval.within(candidate.values, whole), candidate.choice)


def by_elimination(equation: Equation, extent: Range, choice: Index, factors: Factors) -> tuple[Vector, Certificate]:
    """A policy's values from the factors of its chain, however many steps it takes. Only a chain gets upper bounds."""
    if not _are_of_policy(factors, equation, choice):
        raise FaultyElimination
    values, rounding, sizes = factors.bounded(equation.rewards[choice])
    check_size(float(sizes.max()))
    visit_error, errors = equation.visit_error, equation.reward_errors

    def most_gathered(amounts: Vector) -> Vector:
        gathered, error, _ = factors.bounded(amounts)
        return (gathered + error) * (1 + visit_error)

    abs_error = rounding * (1 + visit_error) + visit_error * sizes
    if errors is not None:
        abs_error += most_gathered(errors[choice])
    below = above = abs_error
    if factors.killing:  # the true values solve the killed chain's equation, if being killed earns them
        killed = factors.killing * most_gathered(np.ones(len(values)))
        with np.errstate(over="ignore"):
            below, above = abs_error + killed * abs(extent.low), abs_error + killed * abs(extent.high)
    return values, Certificate(Interval.within(values, below, above if equation.is_chain else math.inf), choice)


def _are_of_policy(factors: Factors, equation: Equation, choice: Index) -> bool:
    """A method keeps the factors of one policy after another, and could hand in the wrong ones."""
    dynamics, absorbing = equation.dynamics, factors.plan.absorbing
    if factors.discount != 1 or absorbing[SINK + 1 :].any() or not equation.is_policy(choice):
        return False
    rows = (dynamics if equation.is_chain else dynamics.select(choice)).pair_rows()
    return rows is factors.rows or all(map(np.array_equal, rows, factors.rows))


class Guess(NamedTuple):
    """Where interval iteration starts on a cycle. Both shares are of each state's own value."""

    values: Vector
    distance: float  # of the first bounds from the values
    growth: float  # of that in each sweep, which has to exceed the residual of the values


class Outward(NamedTuple):
    """An equation as the backups that round outwards read it."""

    first_pair: Index
    rows: Rows
    rewards: Vector  # empty if they are all 0
    reward_errors: Vector  # empty if there are none
    rel_error: float  # of a backup

    @classmethod
    def of(cls, dynamics: Dynamics, rewards: Vector | None, error: InputError) -> Outward | None:
        """None where they do not apply."""
        if dynamics.shared_row is not None:
            return None
        if error.rows and dynamics.rows.probabilities.min() < SMALLEST_NORMAL:
            return None  # an inexact probability that underflows is not within that share of its exact value
        errors = None if rewards is None else error.of_each(rewards)
        return cls(
            first_pair=dynamics.first_pair,
            rows=dynamics.rows,
            rewards=NO_NUMBERS if rewards is None else frozen(rewards),
            reward_errors=NO_NUMBERS if errors is None else frozen(errors),
            rel_error=padded((2 * dynamics.longest_row + 6) * UNIT_ROUNDOFF + dynamics.row_error + 4 * error.rows),
        )


def by_interval_iteration(equation: Equation, extent: Range, guess: Guess) -> Certificate | None:
    """Gauss-Seidel sweeps of lower and upper bounds, rounded outwards. They are quick if successors come first."""
    if (terms := Outward.of(equation.dynamics, equation.rewards, equation.error)) is None:
        return None
    size = equation.dynamics.n_states
    lower, upper, choice = np.zeros(size), np.zeros(size), np.zeros(size, np.int32)
    if not _iterate(terms, guess._replace(values=frozen(guess.values)), extent.high, lower, upper, choice):
        return None
    is_finite = -lower.min() < LARGEST_VALUE and upper.max() < LARGEST_VALUE
    return Certificate(Interval(lower, upper), choice) if is_finite else None


@kernel
def _iterate(terms: Outward, guess: Guess, most: float, lower: Vector, upper: Vector, choice: Index) -> bool:
    """Finish one strong component after another. Say whether each ended with a sweep that bore out all guesses."""
    first_pair, rows, values = terms.first_pair, terms.rows, guess.values
    is_guessed = np.zeros(len(values), np.bool_)  # a state that is read before its own turn needs a guess
    start = SINK + 1
    while start < len(values):
        low, high, choice[start], furthest = _back_up(terms, np.uint64(start), lower, upper)
        if furthest <= start:  # the state is on no cycle
            lower[start], upper[start] = low, min(high, most)
            start += 1
            continue
        stop, cap = _begin_component(terms, start, guess, is_guessed, lower, upper)
        cap = min(cap, most)
        wrong, spare = 2 * len(values), FEW_ENTRIES
        while wrong:
            for state in range(np.uint64(start), np.uint64(stop)):
                step = guess.growth * abs(values[state])
                lower[state], upper[state] = min(lower[state] - step, cap), min(upper[state] + step, cap)
            before, wrong = wrong, 0
            for state in range(np.uint64(start), np.uint64(stop)):
                low, high, choice[state], _ = _back_up(terms, np.uint64(state), lower, upper)
                high = min(high, cap)
                wrong += int(is_guessed[state] & (not (lower[state] <= low and high <= upper[state])))
                lower[state], upper[state] = low, high
            if wrong > PROGRESS * before:
                spare -= int(rows.offsets[first_pair[stop]] - rows.offsets[first_pair[start]])
                if spare < 0:
                    return False
        start = stop
    return True


@helper
def _begin_component(
    terms: Outward, start: int, guess: Guess, is_guessed: Mask, lower: Vector, upper: Vector
) -> tuple[int, float]:
    """Give the component at `start` bounds as wide as those of its exits.

    Return where it ends, and the most that it can be worth: that of its best exit, unless some step may gain.
    """
    first_pair, rows, rewards, reward_errors, _ = terms
    values, distance, _ = guess
    stop, state, cap = start + 1, start, -np.inf
    while state < stop:
        for k in range(np.uint64(rows.offsets[first_pair[state]]), np.uint64(rows.offsets[first_pair[state + 1]])):
            end = np.uint32(rows.successors[k])
            if end > state:
                is_guessed[end], stop = True, max(stop, int(end) + 1)
            elif end < start:
                cap = max(cap, upper[end])
                if values[end]:
                    apart = max(upper[end] - values[end], values[end] - lower[end])
                    distance = max(distance, min(apart / abs(values[end]), RELATIVE_WIDTH))
        state += 1
    for state in range(start, stop):
        step = distance * abs(values[state])
        lower[state], upper[state] = values[state] - step, values[state] + step
    for pair in range(first_pair[start], first_pair[stop]):
        if rewards[pair] > (-reward_errors[pair] if len(reward_errors) else 0.0):
            cap = np.inf
    return stop, cap


@helper
def _back_up(terms: Outward, state: np.uint64, lower: Vector, upper: Vector) -> tuple[float, float, np.uint64, int]:
    """Less than the backup of `lower`, more than that of `upper`, the pair of the former, and the last successor."""
    pair, last_pair = np.uint64(terms.first_pair[state]), np.uint64(terms.first_pair[state + ONE])
    best_low, best_high, chosen, furthest = -np.inf, -np.inf, pair, state
    while pair < last_pair:
        low, high, last = pair_bounds(terms, state, pair, lower, upper)
        chosen = pair if low > best_low else chosen
        best_low, best_high, furthest = max(best_low, low), max(best_high, high), max(furthest, last)
        pair += ONE
    return best_low, best_high, chosen, int(furthest)


@helper
def pair_bounds(
    terms: Outward, state: np.uint64, pair: np.uint64, lower: Vector, upper: Vector
) -> tuple[float, float, np.uint64]:
    """Less than one pair's backup of `lower`, more than its backup of `upper`, and its last successor."""
    _, rows, rewards, reward_errors, rel_error = terms
    low = high = rewards[pair] if len(rewards) else 0.0
    size, leaving, is_looping, furthest, k = abs(low), 0.0, False, state, np.uint64(rows.offsets[pair])
    while k < np.uint64(rows.offsets[pair + ONE]):
        end, probability = np.uint64(np.uint32(rows.successors[k])), rows.probabilities[k]
        k += ONE
        if end == state:
            is_looping = True
            continue
        low += probability * lower[end]
        high += probability * upper[end]
        size += probability * max(-lower[end], upper[end])
        leaving += probability
        furthest = max(furthest, end)
    error = rel_error * size + SMALLEST_NORMAL
    if len(reward_errors):
        error += padded(reward_errors[pair])
    low, high = low - error, high + error
    if is_looping and leaving:  # the pair is repeated until it leaves
        low, high = low / leaving, high / leaving
    elif is_looping:  # one that never does only loses
        low, high = -np.inf, np.inf if low > 0 else -np.inf
    return low, high, furthest
