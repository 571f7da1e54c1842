"""Named strategies side by side: costs and effects, dominance, and which is best at a willingness to pay."""

from bellwright.explain.strategies.api import cost_effectiveness
from bellwright.explain.strategies.result import CostEffectiveness

__all__ = ["CostEffectiveness", "cost_effectiveness"]
