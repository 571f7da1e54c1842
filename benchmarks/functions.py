"""From a model's functions to its values: python benchmarks/functions.py [NAME ...].

Each model is built and solved in a new process, so compiling its functions counts. Run this twice after a change, so
that the library's own kernels come from their cache. "Again" is a second build, as in a sweep. The ratio is to the
interpreter's time for each transition, measured on a smaller model of the same kind.
"""

from __future__ import annotations

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import bellwright as bw

DISCOUNTED = bw.Discounted(0.98)
MODELS: dict[str, tuple[Callable[[int], bw.Model], int, int, Any]] = {  # with a size to time and one to interpret
    "tandem_queues": (bw.examples.tandem_queues, 999, 150, DISCOUNTED),
    "lost_sales": (bw.examples.lost_sales, 5, 3, bw.Average()),
    "perishable": (bw.examples.perishable, 7, 2, DISCOUNTED),
    "savings": (partial(bw.examples.savings, income_levels=25), 2000, 150, DISCOUNTED),
    "forest": (bw.examples.forest, 3_000_000, 100_000, DISCOUNTED),
}


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def measure(name: str) -> str:
    example, size, small, objective = MODELS[name]
    model, building = timed(partial(example, size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    _, solving = timed(partial(bw.solve, model, objective))
    transitions = model.dynamics.n_transitions
    _, again = timed(partial(example, size))
    with mock.patch.object(bw, "from_function", partial(bw.from_function, compile=False)):
        model, interpreting = timed(partial(example, small))
    ratio = interpreting / model.dynamics.n_transitions * transitions / building
    return (
        f"{name:14} {transitions:>14,} transitions: built in {building:4.1f} s ({ratio:3.0f}x) and {peak:.2f} GB, "
        f"again in {again:4.1f} s, solved in {solving:4.1f} s"
    )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or MODELS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, chosen).result(), flush=True)
