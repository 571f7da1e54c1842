"""The derivatives of a solution with respect to its model's rewards and probabilities."""

from bellwright.explain.gradients.api import gradient
from bellwright.explain.gradients.result import Gradient

__all__ = ["Gradient", "gradient"]
