"""Constrained Markov decision processes: the best policy within limits on other rewards."""

from bellwright.solvers.constrained.api import solve_constrained
from bellwright.solvers.constrained.result import Budget, BudgetedSolution, InfeasibleError

__all__ = ["Budget", "BudgetedSolution", "InfeasibleError", "solve_constrained"]
