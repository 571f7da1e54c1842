"""Families of discounted MDPs that were written after the default method was tuned. Never tune on them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from workloads import Workload, _all_pairs, _rows


def banded(width: int, actions: int, discount: float, scale: float = 1, seed: int = 0) -> Workload:
    """A reservoir. Each action shifts a band of inflows, whose shape differs from state to state."""
    rng, n = np.random.default_rng(seed), int(4e6 * scale / (width * actions))
    state, action = _all_pairs(n, actions)
    release = (action - actions // 2) * max(1, width // actions)
    successors = np.clip((state - release)[:, None] + np.arange(width) - width // 2, 0, n - 1)
    weights = rng.gamma(4, size=successors.shape) * np.hanning(width + 2)[1:-1]
    rewards = np.sqrt(action) - 3 * np.abs(state / n - 0.6) + 0.3 * np.sin(state / 40)
    return Workload(_rows(successors, weights / weights.sum(1, keepdims=True), n), rewards, state, action, discount)


def sailing(scale: float = 1, seed: int = 0) -> Workload:
    """A grid with eight headings, a current and a harbour."""
    side = int(220 * scale**0.5)
    state, action = _all_pairs(side * side, 8)
    x, y = np.divmod(state, side)
    angles = np.pi / 4 * (action[:, None] + np.array([0, -1, 1]))
    drift = np.rint(np.sin(y / 15))[:, None] * np.array([0, 1, 1])
    to_x, to_y = x[:, None] + np.rint(np.cos(angles)) + drift, y[:, None] + np.rint(np.sin(angles))
    successors = (np.clip(to_x, 0, side - 1) * side + np.clip(to_y, 0, side - 1)).astype(int)
    is_home = state == side * side // 3
    successors[is_home] = state[is_home, None]
    rewards = -np.random.default_rng(seed).uniform(1, 3, side * side)[state] * (1 + action % 2 * 0.4) * ~is_home
    return Workload(_rows(successors, np.array([0.6, 0.2, 0.2]), side * side), rewards, state, action, 0.9995)


def patrol(scale: float = 1, seed: int = 0) -> Workload:
    """A walk on a torus that can be nudged at a price, over a smooth field of rewards."""
    side = int(200 * scale**0.5)
    state, action = _all_pairs(side * side, 5)
    x, y = np.divmod(state, side)
    successors = (x[:, None] + [1, -1, 0, 0]) % side * side + (y[:, None] + [0, 0, 1, -1]) % side
    weights = 1 + 0.4 * (action[:, None] == np.arange(4))
    rewards = np.sin(x * 6 * np.pi / side) * np.cos(y * 4 * np.pi / side) + x / side - 0.3 * (action < 4)
    rows = _rows(successors, weights / weights.sum(1, keepdims=True), side * side)
    return Workload(rows, rewards, state, action, 0.999)


def deliveries(scale: float = 1, seed: int = 0) -> Workload:
    """Deterministic routing on a ring with a few long links, and prizes at some stops."""
    rng, n = np.random.default_rng(seed), int(100_000 * scale)
    state, action = _all_pairs(n, 5)
    hops = np.where(rng.random(len(state)) < 0.01, rng.integers(n, size=len(state)), rng.integers(-20, 21, len(state)))
    rewards = 30 * (rng.random(n) < 0.001)[state] - rng.uniform(1, 2, len(state))
    return Workload(_rows(((state + hops) % n)[:, None], np.ones(1), n), rewards, state, action, 0.998)


def polling(scale: float = 1, seed: int = 0) -> Workload:
    """One server for two queues, with a cost of switching."""
    side = int(150 * scale**0.5)
    n = 2 * side * side
    state, action = _all_pairs(n, 2)
    at, first, second = np.unravel_index(state, (2, side, side))
    firsts = np.clip(np.c_[first + 1, first, first - (action == 0)], 0, side - 1)
    seconds = np.clip(np.c_[second, second + 1, second - (action == 1)], 0, side - 1)
    successors = np.ravel_multi_index((action[:, None], firsts, seconds), (2, side, side))
    rewards = -(first + 1.5 * second + 40.0 * (action != at)) / side
    return Workload(_rows(successors, np.array([0.22, 0.25, 0.53]), n), rewards, state, action, 0.9995)


def batches(scale: float = 1, seed: int = 0) -> Workload:
    """A queue with arrivals in batches, and six speeds of service."""
    n = int(50_000 * scale)
    state, action = _all_pairs(n, 6)
    serving = 0.55 + 0.05 * action
    weights = np.c_[serving, np.outer(1 - serving, [0.4, 0.3, 0.2, 0.1])]
    successors = np.clip(state[:, None] + np.array([-1, 1, 2, 3, 4]), 0, n - 1)
    return Workload(_rows(successors, weights, n), -10 * state / n - 0.01 * action**2, state, action, 0.9998)


def projects(scale: float = 1, seed: int = 0) -> Workload:
    """Nearly acyclic: work moves forward, and now and then a little of it has to be done again."""
    rng, n = np.random.default_rng(seed), int(100_000 * scale)
    state, action = _all_pairs(n, 3)
    moves = rng.integers(1, 40, (len(state), 4))
    moves[:, 3] *= np.where(rng.random(len(state)) < 0.003, -1, 1)
    rewards = rng.normal(size=len(state)) * (state < n - 1)
    successors = np.where(state[:, None] < n - 1, np.clip(state[:, None] + moves, 0, n - 1), n - 1)
    return Workload(_rows(successors, rng.dirichlet(np.ones(4), len(state)), n), rewards, state, action, 0.9999)


def wear(scale: float = 1, seed: int = 0) -> Workload:
    """A machine that wears out in small steps, and can be serviced or replaced."""
    n = int(200_000 * scale)
    state, action = _all_pairs(n, 3)
    base = np.choose(action, [state, state * 3 // 4, 0])
    successors = np.minimum(base[:, None] + np.array([0, 1, 5]), n - 1)
    rewards = -np.log1p(state / 100) - np.array([0, 60, 150])[action]
    return Workload(_rows(successors, np.array([0.3, 0.6, 0.1]), n), rewards, state, action, 0.997)


def auctions(scale: float = 1, seed: int = 0) -> Workload:
    """Quick mixing under a heavy discount, where sweeps should be all that is needed."""
    rng, n = np.random.default_rng(seed), int(30_000 * scale)
    state, action = _all_pairs(n, 10)
    successors = (state[:, None] // 2 + rng.integers(n // 2, size=(len(state), 8))) % n
    rows = _rows(successors, rng.dirichlet(np.ones(8), len(state)), n)
    return Workload(rows, rng.gumbel(size=len(state)), state, action, 0.93)


HELD_OUT: dict[str, Callable[..., Workload]] = {
    "band30x60": partial(banded, 30, 60, 0.99),
    "band80x12": partial(banded, 80, 12, 0.999),
    **{one.__name__: one for one in (sailing, patrol, deliveries, polling, batches, projects, wear, auctions)},
}
