"""Gauss-Seidel sweeps that finish one strong component before they start on the next.

The states must be numbered successors first. Without a discount, state 0 is the sink. Each value can be judged against
its own size, so that a probability of 1e-100 gets as many digits as one of 0.5.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.model.dynamics import ONE, Dynamics, Rows
from bellwright.operators.cpu.policy_sweeps import (
    Contracted,
    Equation,
    contract,
    expand,
    room_for,
    solve_roots,
    sweep_roots,
)
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.limits import UNLIMITED, Limits, stoppably

SWEEPS = 400  # over the whole model: about what a few rounds of policy iteration cost
FREE_ENTRIES = 100_000  # so few cost less than one elimination, however small the model
LONG_BUDGET = 100_000_000  # entries: with fewer, the sweeps are over before anyone could want to stop them
SWEEPS_PER_FORECAST = 32
WAVE = 0.98  # if fewer than this share of the moving states still move, they are settling one after another
IMPURITY = 0.3  # a leap is made when it should shrink the error to this share
PLAIN_SWEEPS = 2  # after these, each sweep of all pairs is followed by some of the best pairs only
POLICY_SWEEPS = 5  # that many at first: they cost less, but are wasted on a policy that is about to change
DOUBLING = 3  # rounds, after which they are twice as many
POLICY_WORK = 8  # until they read this many times the entries of a sweep of all pairs
KRYLOV_ROUND = 4  # from which a policy is solved for instead. Where that fails, it waits 8 times as long
SLOW_ROUND = 0.8  # where steps are free, it also waits for a round that leaves this share of the squared change
REDUCTION = 1e-4  # of its residual, after which it is worth improving
LONG_COMPONENT = 64  # times its longest step backwards, or the narrowest window: a shorter one is swept whole
NARROWEST = 256  # states in a sliding window
STRIDES = 8  # a window takes this many rounds to move by its own width, or more
WINDOW_SWEEPS = 8  # of the best pairs, in each of those rounds
STUCK = 4  # rounds in which it has not moved, after which their policy is solved for
WINDOW_ROUNDS = 200  # for each state that it has covered: a window that takes more is given up


def topological_gauss_seidel(
    dynamics: Dynamics,
    rewards: Vector,
    start: Vector | None,
    share: float,
    allowed: Vector | None,
    discount: float = 1.0,
    sweeps: int = SWEEPS,
    limits: Limits = UNLIMITED,
) -> tuple[Vector, bool]:
    """Sweep until no value moves by more than `share` of itself plus `allowed`. Say whether that was reached."""
    values, entries = np.zeros(dynamics.n_states) if start is None else start.copy(), len(dynamics.rows.successors)
    allowed = frozen(np.zeros(len(values)) if allowed is None else allowed)
    equation, budget = (dynamics.first_pair, dynamics.rows, frozen(rewards), discount), sweeps * entries + FREE_ENTRIES
    may_slide = start is None or (discount < 1 and sweeps >= WINDOW_ROUNDS)  # a discounted start is a lower bound
    by_components = _by_components.for_work(entries * 10)
    sweep = partial(by_components, equation, values, share, allowed, budget, start is None, may_slide)
    return values, bool(stoppably(sweep, limits, is_long=budget > LONG_BUDGET))


@kernel
def _by_components(
    equation: Equation,
    values: Vector,
    share: float,
    allowed: Vector,
    budget: int,
    is_cold: bool,
    may_slide: bool,
    halt: Mask,
) -> bool:
    first_pair, rows, rewards, discount = equation
    changes, choice = np.zeros(len(values)), np.empty(len(values), np.int32)
    chain = room_for(len(values), len(rows.successors))
    is_settled, start = True, int(discount == 1)
    while start < len(values):
        stop, entries, setback, worst_exit = _next_component(first_pair, rows, start, values)
        n_pairs = int(first_pair[stop] - first_pair[start])
        has_choices = n_pairs > stop - start
        # From 0, many sweeps would go on counting up to what every exit is worth. From higher up, they linger.
        if is_cold and stop > start + 1:
            worst_exit += (stop - start) * _worst_step(start, stop, first_pair, rewards) if has_choices else 0.0
            for state in range(start, stop):
                values[state] = worst_exit
        if may_slide and stop - start > LONG_COMPONENT * max(setback, NARROWEST):
            _slide(equation, start, stop, values, share, allowed, changes, choice, chain, halt)
        before = milestone = last_square = np.inf
        krylov_round = KRYLOV_ROUND if has_choices else PLAIN_SWEEPS
        # BiCGStab can overshoot, and a near end component keeps a value that is too high: lingering then looks best.
        may_linger = discount == 1 and has_choices and stop > start + 1
        may_solve = not (may_linger and _are_mostly_free(start, stop, first_pair, rewards))
        sweeps, were_moving, between, forecast = 0, 0, 0, budget - SWEEPS_PER_FORECAST * entries
        while True:
            moving, _, square, overlap, least = _sweep(equation, start, stop, values, share, allowed, changes, choice)
            sweeps, budget = sweeps + 1, budget - entries
            if not moving or stop == start + 1:
                break
            were_moving = max(were_moving, moving)
            may_solve |= sweeps >= krylov_round and SLOW_ROUND * last_square < square < last_square
            last_square = square
            if budget <= forecast:
                # Give up once what is left of the budget will not gain a few more digits, unless a wave is on its way.
                rounds, forecast = budget / entries / SWEEPS_PER_FORECAST, budget - SWEEPS_PER_FORECAST * entries
                is_hopeful = rounds > 20 or moving < WAVE * were_moving or not (square / milestone) ** rounds > 1e-4
                is_settled, milestone, were_moving = is_settled and bool(rounds > 0 and is_hopeful), square, moving
            if halt[0]:
                return False
            if not is_settled:
                break
            rate = overlap / before
            is_pure = 0 < rate < 1 and square - rate * overlap < (IMPURITY * (1 - rate)) ** 2 * square
            if is_pure and moving >= were_moving:
                # The changes repeat in one shape and none has settled, so the rest is a geometric series (Aitken).
                # A leap too far would make lingering look best, so with choices the quickest state sets the rate.
                rate = max(min(rate, least) if has_choices else rate, 0.0) ** (1 / (1 + between))
                for state in range(start, stop):
                    values[state] += changes[state] * (rate / (1 - rate))
                square = np.inf
            if (discount == 1 or may_slide) and sweeps >= (PLAIN_SWEEPS if has_choices else krylov_round):
                n_roots = contract(chain, equation, choice, values, start, stop)
                cost, is_solved = int(chain.offsets[n_roots]) + n_roots, False
                if may_solve and sweeps >= krylov_round:
                    is_solved, count = solve_roots(chain, n_roots, share, REDUCTION if has_choices else 0.0)
                    krylov_round, budget = krylov_round if is_solved else 8 * sweeps, budget - count * cost // 2
                count = min(POLICY_SWEEPS << min(sweeps // DOUBLING, 6), max(POLICY_WORK * entries // cost, 1))
                count = count if has_choices and not is_solved else 0
                square, between = square if between == count > 0 else np.inf, count
                sweep_roots(chain, n_roots, between)
                expand(chain, values, start, stop)
                budget -= between * cost // 2 + 2 * entries * (stop - start) // n_pairs
            before = square
        start = stop
    return is_settled


@helper
def _slide(
    equation: Equation,
    start: int,
    stop: int,
    values: Vector,
    share: float,
    allowed: Vector,
    changes: Vector,
    choice: Index,
    chain: Contracted,
    halt: Mask,
) -> None:
    """Sweep only a window at the front of the states that have settled, and move it along as more of them do.

    Where paths drift towards the first states, values settle a few steps further out with each sweep, so whole sweeps
    would be as many as the longest path has steps.
    """
    front, end, width, spent, stuck = start, start, NARROWEST, 0, 0
    while front < stop and spent <= WINDOW_ROUNDS * (end - start) and 2 * width < stop - start and not halt[0]:
        stride = width // STRIDES
        back, end = max(front - 2 * stride, start), min(max(end, front + width), stop)
        first_moving = _sweep(equation, back, end, values, share, allowed, changes, choice)[1]
        n_roots, stuck = contract(chain, equation, choice, values, back, end), stuck + 1 if first_moving <= front else 0
        if stuck % STUCK == STUCK - 1:
            spent += (end - back) * solve_roots(chain, n_roots, share, REDUCTION)[1] // WINDOW_SWEEPS
        sweep_roots(chain, n_roots, WINDOW_SWEEPS)
        expand(chain, values, back, end)
        spent += end - back
        if first_moving < front - stride:  # they had settled too soon, for want of the states beyond the window
            front, width = first_moving, 2 * width
        else:
            front = max(front, min(first_moving, front + stride))


@helper
def _next_component(first_pair: Index, rows: Rows, start: int, values: Vector) -> tuple[int, int, int, float]:
    """The states that have to be solved together with `start`.

    Return where they end, their entries, their longest step to a later state, and their worst exit.
    """
    state, stop, setback, worst_exit = start, start + 1, 0, np.inf
    first = k = np.uint64(rows.offsets[first_pair[start]])
    while state < stop:
        furthest, last = state, np.uint64(rows.offsets[np.uint32(first_pair[np.uint64(state + 1)])])
        while k < last:
            successor, k = np.uint32(rows.successors[k]), k + ONE
            furthest = max(furthest, int(successor))
            if successor < start:
                worst_exit = min(worst_exit, values[successor])
        state, stop, setback = state + 1, max(stop, furthest + 1), max(setback, furthest - state)
    return stop, int(k - first), setback, worst_exit


@helper
def _worst_step(start: int, stop: int, first_pair: Index, rewards: Vector) -> float:
    """The most that any of these states is forced to pay."""
    worst = 0.0
    for state in range(start, stop):
        best = -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            best = max(best, rewards[np.uint32(pair)])
        worst = min(worst, best)
    return worst


@helper
def _are_mostly_free(start: int, stop: int, first_pair: Index, rewards: Vector) -> bool:
    balance = 0
    for pair in range(np.uint64(first_pair[start]), np.uint64(first_pair[stop])):
        balance += 1 if rewards[pair] == 0 else -1
    return balance > 0


@helper
def _sweep(
    equation: Equation,
    start: int,
    stop: int,
    values: Vector,
    share: float,
    allowed: Vector,
    changes: Vector,
    choice: Index,
) -> tuple[int, int, float, float, float]:
    """Back up these states, and compare the changes with the last ones.

    Return how many values moved by too much, the first of those, the products of the changes with themselves and with
    the last ones, and the least share of its last change that one of those values moved by.
    """
    first_pair, moving, square, overlap, least = equation[0], 0, 0.0, 0.0, 1.0
    pair, first = np.uint64(first_pair[start]), stop
    for state in range(np.uint64(start), np.uint64(stop)):
        best, chosen = -np.inf, pair
        while pair < np.uint64(first_pair[state + ONE]):
            worth = _worth(equation, np.uint64(state), pair, values)
            chosen, best, pair = pair if worth > best else chosen, max(best, worth), pair + ONE
        change, last = best - values[state], changes[state]
        is_moving = abs(change) > share * abs(best) + allowed[state]
        if is_moving & (change * last < least * last * last):
            least = change / last
        first = first if moving else int(state) + int(not is_moving)
        moving, square, overlap = moving + int(is_moving), square + change * change, overlap + change * last
        values[state], changes[state], choice[state] = best, change, chosen
    return moving, first, square, overlap, least


@helper
def _worth(equation: Equation, state: np.uint64, pair: np.uint64, values: Vector) -> float:
    """What a pair earns if it is repeated until it leaves its state."""
    _, rows, rewards, discount = equation
    expected, leaving, is_looping, k = 0.0, 0.0, False, np.uint64(rows.offsets[pair])
    while k < np.uint64(rows.offsets[pair + ONE]):
        successor = np.uint64(np.uint32(rows.successors[k]))
        if successor == state:
            is_looping = True
        else:
            expected += rows.probabilities[k] * values[successor]
            leaving += rows.probabilities[k]
        k += ONE
    worth: float = rewards[pair] + discount * expected
    if is_looping:
        leaving = 1 - discount + discount * leaving
        return worth / leaving if leaving else -np.inf
    return worth
