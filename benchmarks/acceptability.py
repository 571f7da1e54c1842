"""Sick-Sicker from its distributions to the acceptability curves, beside heormodel: python acceptability.py [DRAWS]

It needs `pip install heormodel`, and Python 3.12. Both count cycles by the trapezoid rule, since their weights for
Simpson's rule differ. Both check every matrix, and only Bellwright proves bounds.
"""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from heormodel import params
from heormodel.cea import ceac
from heormodel.models import CohortSpec, MarkovModel
from heormodel.run import run_psa
from sick_sicker import COST, EFFECT, PARAMETERS, STRATEGIES, arrays, build
from timing import fastest

import bellwright as bw

THRESHOLDS = np.linspace(0, 200_000, 41)
OBJECTIVES = tuple(replace(objective, counting="trapezoid") for objective in (COST, EFFECT))


def their_law(law: Any) -> Any:
    if law.dist.name == "lognorm":
        return params.LogNormal(math.log(law.kwds["scale"]), *law.args)
    return params.Beta(*law.args) if law.dist.name == "beta" else params.Gamma(*law.args, law.kwds["scale"])


def their_arrays(row: Any, strategy: str) -> CohortSpec:
    return CohortSpec(*arrays(SimpleNamespace(**row.to_dict()), strategy))


def theirs(count: int, sequential: bool) -> tuple[Any, Any]:
    draws = params.ParameterSet({name: their_law(law) for name, law in PARAMETERS.items()}).sample(count, seed=1)
    engine = MarkovModel(
        states=["H", "S1", "S2", "D"],
        interventions=STRATEGIES,
        transitions_and_rewards=their_arrays,
        n_cycles=75,
        cycle_correction="half_cycle",
    )
    return draws, ceac(run_psa(engine, draws, sequential=sequential, progress=False).outcomes, THRESHOLDS)


def one_at_a_time(p: Any) -> dict[str, bw.Model]:
    """As one would write it with no thought of arrays."""
    each = {strategy: arrays(p, strategy) for strategy in STRATEGIES}
    return {name: bw.from_arrays(P, {"qaly": u}, costs={"cost": c}, start=0) for name, (P, c, u) in each.items()}


def ours(function: Any, parameters: Any, count: int) -> Any:
    return bw.sensitivity(function, parameters, OBJECTIVES, draws=count).acceptability(THRESHOLDS)


def main(count: int) -> None:
    ours(build, PARAMETERS, count)  # which loads the kernels
    theirs(20, sequential=False)  # and this starts their workers
    peer = math.inf
    for sequential in (True, False):
        seconds, (draws, curves) = fastest(partial(theirs, count, sequential), runs=1)
        print(f"heormodel, {'one core' if sequential else 'all cores'}: {seconds:.2f} s")
        peer = min(peer, seconds)
    for name, function in (("a function of arrays", build), ("a function of numbers", one_at_a_time)):
        seconds, _ = fastest(partial(ours, function, PARAMETERS, count))
        print(f"bellwright, {name}: {seconds:.3f} s, {peer / seconds:.1f}x")
    same = ours(build, draws, count)["probability"].to_numpy().reshape(len(THRESHOLDS), -1)
    print(f"on the same draws, the curves differ by at most {np.abs(same - curves[[*STRATEGIES]].to_numpy()).max():g}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
