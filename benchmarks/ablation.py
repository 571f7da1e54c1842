"""What each accelerator of `auto` gains on families that were not used in tuning: python ablation.py [FAMILY ...].

Each figure is the time without that accelerator over the time with all. It is left out where the solve did not use it.
`--libraries` adds SciPy's `spilu` and PyAMG in the place of our multigrid.
"""

from __future__ import annotations

import argparse
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

from banded_workloads import BANDED, BANDED_HELD_OUT
from held_out import HELD_OUT
from more_workloads import MORE_FAMILIES
from scipy import sparse
from timing import fastest
from workloads import FAMILIES

import bellwright as bw
from bellwright.operators.cpu import bellman
from bellwright.solvers.methods import AutoSettings

ALL = AutoSettings()
KRYLOV = ALL.chain.stages[0].name
PATIENCE = 10  # times the time with all: a solve is stopped then


def from_library(build: Callable[[Any], Any]) -> Callable[..., Any]:
    """A stage whose preconditioner is built from the matrix `I - discount * P`."""

    def make(chain: Any, discount: float, *_: Any) -> Any:
        size = chain.n_states
        return build(sparse.csr_matrix(sparse.eye_array(size) - discount * chain.pair_rows().matrix(size)))

    return lambda schedule, system, values: system.preconditioner(make, values)


def libraries() -> dict[str, tuple[str, AutoSettings]]:
    import pyamg
    from scipy.sparse.linalg import spilu

    def amg(solver: Callable[..., Any], **options: Any) -> Callable[[Any], Any]:
        return lambda matrix: solver(matrix, **options).aspreconditioner().matvec

    builders = {
        "spilu": ("multigrid", lambda matrix: spilu(matrix.tocsc(), fill_factor=2, diag_pivot_thresh=0).solve),
        "spilu, default": ("multigrid", lambda matrix: spilu(matrix.tocsc()).solve),
        "PyAMG classical": ("multigrid", amg(pyamg.ruge_stuben_solver)),
        "PyAMG pairwise": ("multigrid", amg(pyamg.pairwise_solver)),
        "PyAMG smoothed": ("multigrid", amg(pyamg.smoothed_aggregation_solver, symmetry="nonsymmetric")),
    }
    return {label: (name, ALL.changing(name, run=from_library(build))) for label, (name, build) in builders.items()}


def ablations() -> dict[str, tuple[str, AutoSettings]]:
    """By label, the accelerator that is at stake and the settings to time."""
    names = [one.name for one in ALL.accelerators if one not in ALL.openings and one.name != KRYLOV]
    only_sweeps = ALL.changing(KRYLOV, run=lambda *_: lambda residual: residual)
    return {name: (name, ALL.without(name)) for name in names} | {KRYLOV: (KRYLOV, only_sweeps)}


def seconds_of(solve: Callable[..., Any], settings: AutoSettings, limit: float = math.inf) -> tuple[float, Any]:
    try:
        return fastest(partial(solve, method=settings, time_limit=limit), runs=5, budget=0.15)
    except bw.ConvergenceError:
        return math.inf, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*HELD_OUT, *BANDED_HELD_OUT])
    parser.add_argument("--discount", type=float, help="for every family")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--libraries", action="store_true")
    args = parser.parse_args()
    variants = libraries() if args.libraries else ablations()
    gains = defaultdict(list)
    for family in args.families:
        w = (HELD_OUT | BANDED_HELD_OUT | FAMILIES | MORE_FAMILIES | BANDED)[family](args.scale)
        w = replace(w, discount=args.discount or w.discount)
        model = bw.from_pairs(w.transitions, w.rewards, w.state, w.action)
        solve = partial(bw.solve, model, bw.Discounted(w.discount), tol=1e-6)
        solve()
        base, solution = seconds_of(solve, ALL)
        used = solution.method.removeprefix("auto (").removesuffix(")").split(", ")
        times = {
            label: seconds_of(solve, one, PATIENCE * base)[0] for label, (name, one) in variants.items() if name in used
        }
        if bellman.suits_action_elimination(model.dynamics) and not args.libraries:
            with patch.object(bellman, "suits_action_elimination", lambda dynamics: False):  # it is the operator's own
                times["action elimination"] = seconds_of(solve, ALL)[0]
        ratios = (f"{label} " + (f"{t / base:.2f}" if t < math.inf else f">{PATIENCE}") for label, t in times.items())
        print(f"{family:11}{base:7.3f} s  {solution.rounds:3} rounds  " + ", ".join(ratios), flush=True)
        for label, seconds in times.items():
            gains[label].append(min(seconds / base, PATIENCE))
    print("| accelerator | solves | geometric mean | least | most |")
    for label, each in gains.items():
        print(f"| {label} | {len(each)} | {statistics.geometric_mean(each):.2f} | {min(each):.2f} | {max(each):.2f} |")


if __name__ == "__main__":
    main()
