"""Models from functions whose rows are not stored, or whose exogenous parts are not multiplied out."""

from bellwright.sources.function.implicit import process, q_values  # they register how such a model is solved
from bellwright.sources.function.implicit.model import ImplicitModel

__all__ = ["ImplicitModel", "process", "q_values"]
