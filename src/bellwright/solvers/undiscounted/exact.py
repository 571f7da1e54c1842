"""The last resorts, where doubles have too few digits: policy iteration in fractions, and a chain in decimals."""

from __future__ import annotations

from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
from itertools import pairwise

import numpy as np

from bellwright.certify import Certificate, Equation, Interval
from bellwright.certify.exact import Decimals, InDecimals, InFractions, by_exact_bias, by_exact_values
from bellwright.certify.gain import ClosedSets
from bellwright.graph.components import strong_components
from bellwright.graph.quotient import SINK
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import FaultyElimination, plan_elimination
from bellwright.linear.exact import Budget, Elimination, TooLargeError, cost_of_bits
from bellwright.linear.policy_iteration import policy_iteration
from bellwright.model import Dynamics
from bellwright.runtime.arrays import Index, Mask, sums_by
from bellwright.runtime.limits import Limits
from bellwright.solvers.problem import Problem

FRACTION_WORK = 1_000_000  # operations on short fractions: some seconds
DECIMAL_WORK = 5_000_000  # and on short decimals
ENTRY_COST = 10  # what reading one transition costs, in the latter
REGULARISATION = Fraction(1, 2**400)  # sees waits of up to 1e110 steps; a smaller one makes every fraction longer
GAIN_PAIRS = 300  # with more, a gain in fractions would only run out of time
SPARE_DIGITS = 65  # beyond those that the longest wait takes: they leave an error below 1e-45 of the largest reward
FIRST_DIGITS = 100  # enough for waits of up to 1e17 steps; longer ones are eliminated twice

Quantity = Callable[[InDecimals, Elimination[Decimal], list[Decimal]], Decimals]  # a total, a gain or a bias


class GainingCycleError(Exception):
    """A policy that never ends beats those that do."""


def shortest_path_in_fractions(equation: Equation, choice: Index, limits: Limits) -> tuple[Certificate, Mask]:
    """From a proper policy: the best one, and the pairs that tie with it. It never enters a cycle that cancels."""
    return by_exact_values(*_best_policy(equation, choice, Fraction(0), limits))


def gains_in_fractions(sets: ClosedSets, choice: Index, limits: Limits) -> Certificate:
    """The values `v` under a discount of `1 - ε` are a bias whose residual is `ε P v`, and `ε` can be tiny."""
    if len(sets.equation.rewards) > GAIN_PAIRS:
        raise TooLargeError
    exact, bias, choice = _best_policy(sets.equation, choice, REGULARISATION, limits)
    return by_exact_bias(exact, sets, bias, choice)


def in_decimals(quantity: Quantity, problem: Problem, choice: Index, stop: Mask | None = None) -> Interval | None:
    """Bounds for the policy that takes these pairs of the process, unless they would take too long.

    Unlike fractions, it serves thousands of states, and a stochastic policy, which is mixed again in more digits.
    """
    process, run = problem.stored, problem.run
    source = process.source or process
    if not source.error.is_exact:
        return None
    policy = problem.policy(choice) if process.given is None else process.given
    row_lengths = np.diff(source.dynamics.rows.offsets)[source.dynamics.pair_row[policy.support()[0]]]
    work = DECIMAL_WORK - ENTRY_COST * int(row_lengths.sum())
    stop = np.zeros(len(choice), np.bool_) if stop is None else stop
    try:
        order, digits = _order(process.dynamics, choice, stop, work, run), FIRST_DIGITS
        while True:
            with localcontext(Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX)):
                budget = Budget(work, run)
                chain = InDecimals(policy, source.rewards, stop, budget)
                solver = Elimination(chain.rows, order, Decimal(1), budget)
                budget.lift()
                steps = solver.total([Decimal(1)] * len(choice))  # nothing is subtracted, so any digits give its size
                needed = SPARE_DIGITS + 2 * (max(*steps, Decimal(1)).adjusted() + 1)
                if needed <= digits:
                    return quantity(chain, solver, steps).interval()
            digits = needed + 2
    except TooLargeError:
        return None


def _best_policy(
    equation: Equation, first: Index, regularisation: Fraction, limits: Limits
) -> tuple[InFractions, list[Fraction], Index]:
    """Policy iteration under the discount `1 - regularisation`, which the values that it returns are multiplied by."""
    dynamics, size, discount = equation.dynamics, len(first), 1 - regularisation
    if not equation.error.is_exact or dynamics.n_transitions > FRACTION_WORK:
        raise TooLargeError
    budget = Budget(FRACTION_WORK, limits)
    exact = InFractions(equation, budget)

    def evaluate(choice: Index) -> list[Fraction]:
        order = _order(dynamics, choice, None, budget.left, limits)
        rows = [exact.row(pair) for pair in choice.tolist()]
        if regularisation:  # as the chance of a step to one more state, which is the end
            rows = [{end: discount * chance for end, chance in row.items()} | {size: regularisation} for row in rows]
        if _work_of_a_round(dynamics, choice, rows) > budget.left:
            raise TooLargeError
        solver = Elimination([*rows, {}], [*order, size], Fraction(1), budget)
        if not regularisation and solver.references != [SINK, size]:
            raise GainingCycleError
        values = solver.total([*(exact.rewards[pair] for pair in choice.tolist()), Fraction(0)])
        return [discount * value for value in values[:size]]

    def improve(choice: Index, values: list[Fraction]) -> Index | None:
        residual = exact.residuals(values).__getitem__
        if any(discount * residual(pair) != regularisation * value for pair, value in zip(choice, values, strict=True)):
            raise FaultyElimination  # wrong values could lead into a cycle, which would then be said to gain
        # The incumbent comes first, so it keeps a tie.
        offers = zip(choice.tolist(), pairwise(dynamics.first_pair.tolist()), strict=True)
        improved = np.array([max(incumbent, *range(*pairs), key=residual) for incumbent, pairs in offers], np.int32)
        return None if np.array_equal(improved, choice) else improved

    *_, (choice, values) = policy_iteration(first, evaluate, improve)
    budget.lift()
    return exact, values, choice


def _order(dynamics: Dynamics, choice: Index, stop: Mask | None, work: float, limits: Limits) -> list[int]:
    """The order in which to eliminate a policy's states. Its plan tells at once if there is too much fill."""
    plan = None if work < 0 else plan_elimination(dynamics.select(choice).pair_rows(), stop, limits=limits)
    if plan is None or plan.entries**2 > work * len(choice):
        raise TooLargeError
    order: list[int] = plan.order.tolist()
    return order


def _work_of_a_round(dynamics: Dynamics, choice: Index, rows: list[dict[int, Fraction]]) -> float:
    """A forecast, without which a large model would use up the whole budget before it was given up.

    By Cramer's rule, a state's value is about as long as one probability from each row of its strong component.
    """
    bits = np.zeros(len(rows))
    for state, row in enumerate(rows):
        moves = [chance for end, chance in row.items() if end != state]
        moving = sum(moves)
        bits[state] = max(((chance / moving).denominator.bit_length() - 1 for chance in moves), default=0)
    components = strong_components(dynamics, Graph(dynamics).pairs_among(choice))
    transitions = np.diff(dynamics.rows.offsets)[dynamics.pair_row].astype(np.float64)
    lengths = sums_by(components.of_state, bits)
    counts = sums_by(components.of_state[dynamics.pair_state], transitions)
    return float(sum(count * cost_of_bits(int(length)) for count, length in zip(counts, lengths, strict=True)))
