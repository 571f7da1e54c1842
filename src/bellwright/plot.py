"""Pictures of models and results. Each function takes a Matplotlib `Axes` as `ax`, or makes one, and returns it."""

from bellwright.explain.plots import (
    acceptability,
    bounds,
    cohort,
    comparison,
    diagram,
    gap,
    grid,
    line,
    plane,
    rounds,
    sweep,
    tornado,
)

__all__ = [
    "acceptability",
    "bounds",
    "cohort",
    "comparison",
    "diagram",
    "gap",
    "grid",
    "line",
    "plane",
    "rounds",
    "sweep",
    "tornado",
]
