"""The objectives without a discount. docs/objectives.md gives their meaning and the argument for each bound."""

from bellwright.solvers.undiscounted.dispatch import solve_undiscounted

__all__ = ["solve_undiscounted"]
