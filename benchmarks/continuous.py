"""Race Storm on chains with rates: python benchmarks/continuous.py [FAMILY ...]

Each model is built here and handed to Storm as a UMB file. Only solving is timed, and the answers must agree. Storm has
its default settings, and is stopped after `PATIENCE` seconds. It needs: pip install stormpy
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba  # noqa: F401  (so that no timed call is interpreted)
import stormpy
from timing import fastest

import bellwright as bw

PATIENCE = 5.0
Events = Iterator[tuple[float, Any]]
Question = tuple[str, Callable[[bw.Model], float]]


def chain(start: Any, events: Callable[[Any], Events], load: Callable[[Any], float], **sets: Any) -> bw.Model:
    return bw.from_function(start, None, events, rates=True, per_time={"load": load}, sets=sets)


def plant(size: int = 20) -> bw.Model:
    """Pumps, valves and controllers fail slowly, and one crew repairs them quickly, in that order."""

    def events(down):
        pumps, valves, controllers = down
        yield 1e-3 * (size - pumps), (min(pumps + 1, size), valves, controllers)
        yield 2e-4 * (size - valves), (pumps, min(valves + 1, size), controllers)
        yield 1e-6 * (size - controllers), (pumps, valves, min(controllers + 1, size))
        if pumps:
            yield 0.5, (pumps - 1, valves, controllers)
        elif valves:
            yield 2.0, (pumps, valves - 1, controllers)
        elif controllers:
            yield 100.0, (pumps, valves, controllers - 1)

    return chain((0, 0, 0), events, sum, goal=lambda down: down[1] + down[2] >= 4)


def line(room: int = 14) -> bw.Model:
    """Four stations in a row, each blocked while the next is full. The last sends some work back."""

    def events(waiting):
        a, b, c, d = waiting
        if a < room:
            yield 1.0, (a + 1, b, c, d)
        if a and b < room:
            yield 1.3, (a - 1, b + 1, c, d)
        if b and c < room:
            yield 1.6, (a, b - 1, c + 1, d)
        if c and d < room:
            yield 1.4, (a, b, c - 1, d + 1)
        if d:
            yield 1.2, (a, b, c, d - 1)
        if d and b < room:
            yield 0.3, (a, b + 1, c, d - 1)

    return chain((0, 0, 0, 0), events, sum, goal=lambda waiting: waiting[0] == room)


def rounds(stations: int = 12) -> bw.Model:
    """A server looks quickly at each station in turn, and slowly serves any that is full."""

    def events(state):
        at, is_serving, full = state
        for station in range(stations):
            if not full >> station & 1:
                yield 0.8 / stations, (at, is_serving, full | 1 << station)
        if is_serving:
            yield 1.0, ((at + 1) % stations, 0, full & ~(1 << at))
        else:
            yield 150.0, (at, 1, full) if full >> at & 1 else ((at + 1) % stations, 0, full)

    return chain((0, 0, 0), events, lambda state: state[2] & 1, goal=lambda state: state[2] & 7 == 7)


def genes(most: int = 120) -> bw.Model:
    """Two proteins, each of which represses the other's gene."""

    def events(counts):
        x, y = counts
        if x < most:
            yield 0.5 * most / (1 + (5 * y / most) ** 2), (x + 1, y)
        if y < most:
            yield 0.5 * most / (1 + (5 * x / most) ** 2), (x, y + 1)
        if x:
            yield 1.0 * x, (x - 1, y)
        if y:
            yield 1.0 * y, (x, y - 1)

    return chain((most // 2, 0), events, lambda counts: counts[0], goal=lambda counts: counts[1] >= most // 2)


def start_value(objective: bw.Objective, model: bw.Model) -> float:
    return bw.evaluate(model, objective).start_value


def questions(times: tuple[float, ...]) -> Iterator[Question]:
    yield 'LRA=? ["goal"]', lambda model: bw.long_run(model).values[model.sets["goal"]].sum()
    yield 'R{"load"}=? [LRA]', partial(start_value, bw.Average())
    yield 'T=? [F "goal"]', partial(start_value, bw.Until("goal", reward=1))
    for time in times:
        yield f'P=? [F<={time:g} "goal"]', partial(start_value, bw.Reach("goal", within=time))
        yield f'R{{"load"}}=? [C<={time:g}]', partial(start_value, bw.Horizon(time))


FAMILIES = {
    "plant": (plant, (1, 100)),
    "line": (line, (5, 200)),
    "rounds": (rounds, (0.5, 10)),
    "genes": (genes, (1, 30)),
}


def by_storm(path: str, formula: str) -> tuple[float, float]:
    model, (query,) = stormpy.build_model_from_umb(path), stormpy.parse_properties(formula)
    seconds, result = fastest(partial(stormpy.model_checking, model, query), 3, 0.5)
    return seconds, result.get_value(next(iter(model.initial_states)))


def race(family: str, path: str, formula: str, ask: Callable[[bw.Model], float]) -> float:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            their_time, reference = pool.apply_async(by_storm, (path, formula)).get(PATIENCE + 1)
        except multiprocessing.TimeoutError:
            their_time, reference = PATIENCE, None
    fresh = [bw.read(path) for _ in range(4)]  # so that no run reuses another's graph work
    size = fresh[0].n_states
    ask(fresh.pop())
    our_time, value = fastest(lambda: ask(fresh.pop()), 3, 1.0)
    assert reference is None or math.isclose(value, reference, rel_tol=1e-4), f"{formula}: {value}, not {reference}"
    ratio, note = their_time / our_time, " or more" if reference is None else ""
    print(
        f"{family:7} {formula:24} {size:>8,} {their_time:8.4f} s {our_time:8.4f} s {ratio:7.1f}x{note}",
        flush=True,
    )
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    ratios = []
    print(f"{'model':7} {'query':24} {'states':>8} {'Storm':>10} {'Bellwright':>10}")
    for name in parser.parse_args().families:
        build, lengths = FAMILIES[name]
        with tempfile.TemporaryDirectory() as folder:
            bw.write(build(), file := f"{folder}/model.umb")
            ratios += [race(name, file, *question) for question in questions(lengths)]
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")
