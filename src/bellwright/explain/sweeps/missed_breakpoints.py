"""Where a change of policy can hide between two probes, although one policy is best at both.

- Infinite values are all alike, so a policy can hold at both ends and still turn infinite later than another.
- Actions that tie at one end, as many do at discount 0, can part one way just beside it and the other way further on.
- An action can be best only in the middle. That shows as a dip in how far it trails.

Only the first can happen where values are linear in the parameter.
"""

from __future__ import annotations

import numpy as np

from bellwright.explain.sweeps.probe import Probe
from bellwright.runtime.arrays import positions

BESIDE_TIE = 1 / 8  # of the way from a tie to the other probe
DEEP_DIP = 0.25  # of the margins at the two probes: a parabola that falls below this is worth one more solve


def differ_in_infinities(left: Probe, right: Probe) -> bool:
    """Whether a state's value turns infinite, or stops being so, between the two."""
    one, other = left.solution, right.solution
    if one.model.states != other.model.states:
        return False
    return bool(((np.isinf(one.values) | np.isinf(other.values)) & (one.values != other.values)).any())


def suspect(left: Probe, right: Probe, outside: Probe | None) -> float | None:
    """The parameter at which another action is likeliest to lead, if any. With no third probe, that is the middle."""
    if outside is None:
        return left.parameter / 2 + right.parameter / 2
    solutions = left.solution, right.solution, outside.solution
    if not all(one.lookahead is not None and one.model.has_same_pairs(left.solution.model) for one in solutions):
        return None
    width = right.parameter - left.parameter
    if (left.is_tied & (right.margins > 0)).any():
        return left.parameter + BESIDE_TIE * width
    if (right.is_tied & (left.margins > 0)).any():
        return right.parameter - BESIDE_TIE * width
    share = _deepest_dip(left, right, outside, (outside.parameter - left.parameter) / width)
    return None if share is None else left.parameter + share * width


def _deepest_dip(left: Probe, right: Probe, outside: Probe, place: float) -> float | None:
    """The lowest point of the deepest parabola through a pair's margins at 0, 1 and `place`."""
    rise = right.margins - left.margins
    bend = (outside.margins - left.margins - rise * place) / (place * (place - 1))
    pairs = positions((bend > np.abs(rise)) & (left.margins > 0) & (right.margins > 0))
    bend, rise, first = bend[pairs], rise[pairs], left.margins[pairs]
    vertex = (bend - rise) / (2 * bend)
    depth = (first - bend * vertex**2) / np.minimum(first, right.margins[pairs])
    return float(vertex[depth.argmin()]) if (depth < DEEP_DIP).any() else None
