"""The pictures, which are public as `bellwright.plot`."""

from bellwright.runtime.extras import require

require("matplotlib", "plot", "Drawing a picture")

from bellwright.explain.plots.channels import attribution  # noqa: E402
from bellwright.explain.plots.cohorts import cohort, rewards  # noqa: E402
from bellwright.explain.plots.deadlines import reach  # noqa: E402
from bellwright.explain.plots.diagrams import diagram  # noqa: E402
from bellwright.explain.plots.economics import acceptability, plane, tornado  # noqa: E402
from bellwright.explain.plots.grids import grid  # noqa: E402
from bellwright.explain.plots.lines import line  # noqa: E402
from bellwright.explain.plots.matrices import matrix  # noqa: E402
from bellwright.explain.plots.policies import choices, schedule  # noqa: E402
from bellwright.explain.plots.traces import bounds, gap, rounds  # noqa: E402
from bellwright.explain.plots.what_if import comparison, sweep  # noqa: E402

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
