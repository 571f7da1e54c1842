"""Robust Markov decision processes: the worst and the best values when probabilities lie in intervals."""

from bellwright.solvers.robust.intervals import Limits, pair_name
from bellwright.solvers.robust.process import ExtremeSolution, solve_robust

__all__ = ["ExtremeSolution", "Limits", "pair_name", "solve_robust"]
