"""The quick proof for a stopping problem: sweeps of lower and upper bounds, rounded outwards.

The nodes must be numbered successors first. docs/undiscounted-proofs.md has the argument.
"""

from __future__ import annotations

import numpy as np

from bellwright.certify.tolerance import LARGEST_VALUE, RELATIVE_WIDTH
from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.undiscounted.equation import UNDERFLOW, Equation
from bellwright.solvers.undiscounted.job import Bounds

PROGRESS = 0.6  # a sweep has to leave less than this share of the wrong guesses, or solving for a margin is quicker
FEW_ENTRIES = 2000  # but a component may take any sweeps that read no more than this in all

Problem = tuple[Index, Rows, Vector, Vector, float]  # the pairs, their rows, rewards and errors, and a row's rounding


def bracket(equation: Equation, values: Vector, margin: float, slack: float, most: float) -> Bounds | None:
    """Bounds about the share `margin` from the values, or None. No value is above `most`, and no row is shared.

    Each sweep may move the bounds out by the share `slack`, which has to exceed the residual of the values.
    """
    dynamics, size = equation.dynamics, len(values)
    if equation.row_error and dynamics.rows.probabilities.min() < UNDERFLOW:
        return None  # a mixed probability that underflows is not within `row_error` of its exact value
    rounding = 1.01 * ((2 * dynamics.longest_row + 6) * UNIT_ROUNDOFF + dynamics.row_error + 4 * equation.row_error)
    errors = np.empty(0) if equation.reward_error is None else equation.reward_error
    problem = dynamics.first_pair, dynamics.rows, frozen(equation.rewards), frozen(errors), rounding
    found = Bounds(np.zeros(size), np.zeros(size), np.zeros(size, np.int32))
    holds = _bracket(problem, frozen(values), margin, slack, most, *found)
    return found if holds and -found.lower.min() < LARGEST_VALUE > found.upper.max() else None


@kernel
def _bracket(
    problem: Problem,
    values: Vector,
    margin: float,
    slack: float,
    most: float,
    lower: Vector,
    upper: Vector,
    choice: Index,
) -> bool:
    first_pair, rows = problem[0], problem[1]
    is_guessed, start = np.zeros(len(values), np.bool_), 1  # a state that is read before its own turn needs a guess
    while start < len(values):
        low, high, choice[start], furthest = _back_up(problem, np.uint64(start), lower, upper)
        if furthest <= start:  # the state is on no cycle
            lower[start], upper[start], start = low, min(high, most), start + 1
            continue
        stop, cap = _guess(problem, start, values, margin, is_guessed, lower, upper)
        cap = min(cap, most)
        wrong, spare = 2 * len(values), FEW_ENTRIES
        while wrong:
            for state in range(np.uint64(start), np.uint64(stop)):
                step = slack * abs(values[state])
                lower[state], upper[state] = min(lower[state] - step, cap), min(upper[state] + step, cap)
            before, wrong = wrong, 0
            for state in range(np.uint64(start), np.uint64(stop)):
                low, high, choice[state], _ = _back_up(problem, np.uint64(state), lower, upper)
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
def _guess(
    problem: Problem, start: int, values: Vector, margin: float, is_guessed: Mask, lower: Vector, upper: Vector
) -> tuple[int, float]:
    """Start the component at `start` with bounds as wide as those of its exits.

    Return where it ends, and the most that it can be worth: that of its best exit, unless it pays for some step.
    """
    first_pair, rows, rewards, reward_error, _ = problem
    stop, state, cap = start + 1, start, np.inf if len(reward_error) else -np.inf
    while state < stop:
        for k in range(np.uint64(rows.offsets[first_pair[state]]), np.uint64(rows.offsets[first_pair[state + 1]])):
            end = np.uint32(rows.successors[k])
            if end > state:
                is_guessed[end], stop = True, max(stop, int(end) + 1)
            elif end < start:
                distance, cap = max(upper[end] - values[end], values[end] - lower[end]), max(cap, upper[end])
                margin = max(margin, min(distance / abs(values[end]), RELATIVE_WIDTH) if values[end] else 0.0)
        state += 1
    for state in range(start, stop):
        step = margin * abs(values[state])
        lower[state], upper[state] = values[state] - step, values[state] + step
    for pair in range(first_pair[start], first_pair[stop]):
        cap = np.inf if rewards[pair] > 0 else cap
    return stop, cap


@helper
def _back_up(problem: Problem, state: np.uint64, lower: Vector, upper: Vector) -> tuple[float, float, np.uint64, int]:
    """Less than the backup of `lower`, more than that of `upper`, the pair of the former, and the last successor."""
    first_pair, rows, rewards, reward_error, rounding = problem
    pair, last_pair = np.uint64(first_pair[state]), np.uint64(first_pair[state + ONE])
    best_low, best_high, chosen, furthest, k = -np.inf, -np.inf, pair, state, np.uint64(rows.offsets[pair])
    while pair < last_pair:
        low = high = rewards[pair]
        size, leaving, is_looping = abs(low), 0.0, False
        while k < np.uint64(rows.offsets[pair + ONE]):
            end, probability, k = np.uint64(np.uint32(rows.successors[k])), rows.probabilities[k], k + ONE
            if end == state:
                is_looping = True
                continue
            low, high = low + probability * lower[end], high + probability * upper[end]
            size += probability * max(-lower[end], upper[end])
            leaving, furthest = leaving + probability, max(furthest, end)
        error = rounding * size + UNDERFLOW
        if len(reward_error):
            error += 1.01 * reward_error[pair]
        low, high = low - error, high + error
        if is_looping:  # the pair is repeated until it leaves, and one that never does only loses
            low, high = (low / leaving, high / leaving) if leaving else (-np.inf, np.inf if low > 0 else -np.inf)
        chosen = pair if low > best_low else chosen
        best_low, best_high, pair = max(best_low, low), max(best_high, high), pair + ONE
    return best_low, best_high, chosen, int(furthest)
