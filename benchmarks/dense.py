"""Race QuantEcon from a dense `ndarray` to values within 1e-6: python benchmarks/dense.py [KIND ...]

QuantEcon gets the best of three settings. It neither checks nor copies the array, and Bellwright by default does both.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP
from timing import fastest

import bellwright as bw

TOL, DISCOUNT = 1e-6, 0.98
SHAPES = (320, 10), (500, 20), (1000, 20), (2500, 4)  # states and actions


def full(rng: np.random.Generator, n: int, actions: int) -> np.ndarray:
    """Every state can follow every pair, so four backups are enough."""
    return rng.random((n, actions, n))


def scattered(rng: np.random.Generator, n: int, actions: int) -> np.ndarray:
    """Nine entries in ten are zero."""
    return rng.random((n, actions, n)) * (rng.random((n, actions, n)) < 0.1)


def bell(rng: np.random.Generator, n: int, actions: int, reach: float = np.inf) -> np.ndarray:
    """A discretised autoregression, as economists write one. Its tails are tiny, or underflow to zero."""
    means = 0.9 * np.arange(n)[:, None] + 0.1 * n * rng.random((n, actions))
    distances = (np.arange(n) - means[:, :, None]) / (0.02 * n)
    return np.exp(-(distances**2) / 2) * (np.abs(distances) < reach)


KINDS: dict[str, Callable[..., np.ndarray]] = {
    "full": full,
    "scattered": scattered,
    "bell": bell,
    "band": partial(bell, reach=3),
}


def ours(P: np.ndarray, R: np.ndarray, copy: bool) -> np.ndarray:
    return bw.solve(bw.from_arrays(P, R, copy=copy), bw.Discounted(DISCOUNT), tol=TOL).values


def quantecon(P: np.ndarray, R: np.ndarray, sweeps: int | None) -> np.ndarray:
    return DiscreteDP(R, P, DISCOUNT).solve("mpi" if sweeps else "pi", epsilon=TOL, k=sweeps).v


def race(kind: str, n: int, actions: int) -> None:
    rng = np.random.default_rng(0)
    P, R = KINDS[kind](rng, n, actions), rng.random((n, actions))
    P /= P.sum(axis=2, keepdims=True)
    runs = [fastest(partial(quantecon, P, R, sweeps), budget=0.2) for sweeps in (5, 20, None)]
    theirs, reference = min(runs, key=lambda run: run[0])
    time.sleep(0.15)  # until the threads of BLAS have stopped spinning
    assert np.abs(ours(P, R, True) - reference).max() <= 1.1 * TOL
    copied, kept = (fastest(partial(ours, P, R, copy))[0] for copy in (True, False))
    print(f"| {kind} | {P.size:,} | {copied:.4f} | {theirs:.4f} | {theirs / copied:.1f}x | {theirs / kept:.1f}x |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    for sweeps in (5, None):
        quantecon(np.ones((1, 1, 1)), np.ones((1, 1)), sweeps)
    print("| kind | entries | Bellwright, s | QuantEcon, s | ratio | with copy=False |")
    for kind in parser.parse_args().kinds:
        for shape in SHAPES:
            race(kind, *shape)
