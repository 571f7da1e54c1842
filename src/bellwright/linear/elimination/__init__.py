"""Sparse elimination without subtraction (Grassmann, Taksar and Heyman), accurate however slowly a chain mixes.

docs/elimination.md proves the error bound.
"""

from bellwright.linear.elimination.check import FaultyElimination
from bellwright.linear.elimination.factors import (
    SWEEPS,
    Factors,
    Solved,
    eliminate,
    factorize,
    plan_elimination,
)
from bellwright.linear.elimination.policies import PolicyEliminator

__all__ = [
    "SWEEPS",
    "Factors",
    "FaultyElimination",
    "PolicyEliminator",
    "Solved",
    "eliminate",
    "factorize",
    "plan_elimination",
]
