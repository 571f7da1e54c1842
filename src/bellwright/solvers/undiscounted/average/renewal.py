"""The gain of a chain's closed classes by elimination, which needs no mixing."""

from __future__ import annotations

import numpy as np

from bellwright.graph.groups import greatest_by, ranges_by
from bellwright.linear.elimination import eliminate
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Vector, sums_by
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.undiscounted.equation import UNDERFLOW, Equation


def by_renewal(equation: Equation, label: Index) -> tuple[Vector, Vector, Vector] | None:
    """Bounds on each class's mean reward between two returns to one state, and a guess at each state's bias."""
    rows, is_anchor = equation.dynamics.pair_rows(), np.zeros(len(label), np.bool_)
    if (anchors := likeliest_states(rows, label)) is None:
        return None
    is_anchor[anchors] = True
    if (factors := eliminate(rows, is_anchor)) is None:
        return None
    leaving = rows.take(anchors)
    visits = factors.solve_transposed(sums_by(leaving.successors, leaving.probabilities, len(label)))
    roundings = 2 * (len(label) + len(leaving.successors) + 8)
    share = equation.elimination_error + roundings * UNIT_ROUNDOFF
    doubt = factors.error(visits, transposed=True) * (1 + share) + share * visits
    # Measured from the reward nearest to 0, which keeps the digits of a rare event and of a large constant alike.
    floor = np.clip(0.0, *ranges_by(label, len(anchors), equation.rewards))
    extra, steps, steps_doubt = equation.rewards - floor[label], sums_by(label, visits), sums_by(label, doubt)
    mean = sums_by(label, visits * extra) / steps
    misstated = 0.0 if equation.reward_error is None else (visits + doubt) * equation.reward_error
    error = (sums_by(label, doubt * np.abs(extra) + misstated) + np.abs(mean) * steps_doubt) / (steps - steps_doubt)
    error = np.where(steps > 2 * steps_doubt, 1.01 * error + UNDERFLOW, np.inf)
    error += 4 * UNIT_ROUNDOFF * np.abs(floor + mean)
    return floor + mean - error, floor + mean + error, factors.solve(np.where(is_anchor, 0.0, extra - mean[label]))


def likeliest_states(rows: Rows, label: Index) -> Index | None:
    """The most visited state of each closed class, unless elimination would take too long."""
    if (factors := eliminate(rows, may_leak=True)) is None:
        return None
    return greatest_by(label, int(label.max()) + 1, factors.solve_transposed(np.ones(len(label))))
