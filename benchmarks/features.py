"""Time every public function and command at three sizes: python benchmarks/features.py [WORD ...] [--shape NAME]

Words choose the features whose names contain one. Each is set beside a peer's equivalent, where there is one, and
beside one pass over a ring of that size, which is SciPy's product of its matrix with a vector. `--shape chain` runs
every shape of `feature_shapes.py` whose name begins so. It needs Linux, and: pip install quantecon stormpy
"""

from __future__ import annotations

import argparse
import ctypes
import inspect
import multiprocessing
import os
import string
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from feature_inputs import Inputs
from feature_list import COMMANDS, FUNCTIONS, Feature
from feature_shapes import SHAPES
from timing import fastest, forget_peak, peak_memory

PATIENCE = 60  # seconds for one call
MEMORY = 16 << 30  # bytes, so that a peer that goes dense fails in place of the machine
# A child's peak memory starts from its parent's, so commands are started by a small process.
LAUNCHER = """
import os, sys, time
started, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    peak: float  # bytes: beyond its inputs for a function, and in all for a command


def bound(job: Callable[..., Any], inputs: Inputs) -> Callable[[], Any]:
    """The job with the inputs that its arguments name."""
    return partial(job, **{name: getattr(inputs, name) for name in inspect.signature(job).parameters})


def cost_of_call(job: Callable[[], Any]) -> Cost | str:
    """Measured in a child, which can be stopped. A text says why there is no figure."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=(job, theirs))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(PATIENCE) and ours.recv() is None and ours.poll(PATIENCE) else "too slow"
    except EOFError:
        return "failed"
    finally:
        child.kill()
        child.join()


def _measure(job: Callable[[], Any], parent: Connection) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Storm's log
    try:
        job()  # loads the kernels
    except MemoryError:
        return
    parent.send(None)
    ctypes.CDLL(None).malloc_trim(0)  # or the job could reuse freed memory unseen
    held = forget_peak()
    started = time.perf_counter()
    job()
    first, peak = time.perf_counter() - started, peak_memory() - held
    parent.send(Cost(first if first > 1 else min(first, fastest(job, 500, 0.3)[0]), peak))


def cost_of_command(line: str, inputs: Inputs) -> Cost | str:
    named = {name: getattr(inputs, name) for _, name, _, _ in string.Formatter().parse(line) if name}
    words = [word.format(**named) for word in line.split()]
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, "-m", "bellwright", *words]
    runs = [subprocess.run(command, capture_output=True, text=True) for _ in range(2)]  # the first may compile
    if runs[0].returncode:
        print(runs[0].stderr, file=sys.stderr)
        return "failed"
    return min(Cost(*map(float, run.stdout.split())) for run in runs)


def function_cells(feature: Feature, sizes: list[Inputs]) -> Iterator[tuple[Cost | str, Cost | str | None]]:
    theirs: Cost | str | None = None
    for inputs in sizes:
        if feature.most is None or inputs.n <= feature.most:
            if feature.peer_job and not isinstance(theirs, str):  # a peer that failed is spared the larger size
                theirs = cost_of_call(bound(feature.peer_job, inputs))
            yield cost_of_call(bound(feature.job, inputs)), theirs


def row(name: str, peer: str, cells: list[tuple[Cost | str, Cost | str | None]], passes: list[float]) -> str:
    texts = [name, peer]
    for ours, theirs in cells:
        ratio = f"{theirs.seconds / ours.seconds:.2f}x" if type(ours) is type(theirs) is Cost else theirs
        texts += [ours if isinstance(ours, str) else f"{1e3 * ours.seconds:,.3f}", ratio if type(ratio) is str else ""]
    texts += [""] * (2 + 2 * len(passes) - len(texts))
    *_, large, larger = [None, None, *(ours for ours, _ in cells)]
    if len(cells) == len(passes) and type(larger) is Cost:
        growth = [f"{larger.seconds / large.seconds:.0f}x", f"{large.peak / 1e6:,.0f}"] if type(large) is Cost else None
        texts += [f"{larger.seconds / passes[-1]:,.1f}", *(growth or ["", ""]), f"{larger.peak / 1e6:,.0f}"]
    return columns(texts)


def columns(texts: list[str]) -> str:
    return f"{texts[0]:<44}{texts[1]:<10}" + "".join(f"{text:>11}" for text in texts[2:])


def main(words: list[str], sizes: list[Inputs]) -> None:
    def is_chosen(name: str) -> bool:
        return name.startswith(sizes[0].words) and (not words or any(word in name for word in words))

    passes = [fastest(partial(inputs.P.dot, np.ones(inputs.n)))[0] for inputs in sizes]
    print(f"Milliseconds by size, and the peer's time over ours. One pass is {1e3 * passes[-1]:.1f} ms.")
    heads = [head for inputs in sizes for head in (f"{inputs.n:,}", "ratio")]
    print(columns(["", "peer", *heads, "passes", "growth", "MB", "MB"]))
    for feature in FUNCTIONS:
        if is_chosen(feature.name):
            print(row(feature.name, feature.peer, list(function_cells(feature, sizes)), passes), flush=True)
    for line in COMMANDS:
        name = "$ " + line.replace(" --discount 0.98", "").replace("{folder}/", "").replace("_", ".")
        if is_chosen(name := name.replace("{", "").replace("}", "")[:43]):
            print(row(name, "", [(cost_of_command(line, inputs), None) for inputs in sizes], passes), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--shape", default="ring", help=", ".join(SHAPES))
    parser.add_argument("--sizes", type=int, nargs="+")
    arguments = parser.parse_args()
    os.environ["MPLBACKEND"] = "agg"
    warnings.simplefilter("ignore")
    import numba  # noqa: F401  # so that small jobs are timed compiled, as the peers' are

    for name in [name for name in SHAPES if name.startswith(arguments.shape)] or parser.error("no such shape"):
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            sizes = arguments.sizes or SHAPES[name].func.sizes
            main(arguments.words, [SHAPES[name](n, Path(tempfile.mkdtemp(dir=scratch))) for n in sizes])
