"""Pictures of models and results. Each function takes a Matplotlib `Axes` as `ax`, or makes one, and returns it.

`units`, where a function has it, names the unit of each reward and of time, as in `{"cost": "$", "time": "year"}`.
"""

from bellwright.explain.plots import (
    acceptability,
    attribution,
    bounds,
    choices,
    cohort,
    comparison,
    diagram,
    gap,
    grid,
    line,
    matrix,
    plane,
    reach,
    rewards,
    rounds,
    schedule,
    sweep,
    tornado,
)

__all__ = [
    "acceptability",
    "attribution",
    "bounds",
    "choices",
    "cohort",
    "comparison",
    "diagram",
    "gap",
    "grid",
    "line",
    "matrix",
    "plane",
    "reach",
    "rewards",
    "rounds",
    "schedule",
    "sweep",
    "tornado",
]
