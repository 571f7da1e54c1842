"""The Bellman operator of a model whose probabilities are only known to lie in intervals."""

from bellwright.operators.intervals.bellman import IntervalBellman
from bellwright.operators.intervals.vertices import Intervals

__all__ = ["IntervalBellman", "Intervals"]
