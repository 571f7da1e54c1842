"""Discounted MDPs of one stock, with long banded rows and many actions. `BANDED_HELD_OUT` is never tuned on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import stats
from workloads import Workload, _all_pairs, _rows


def _banded(first: np.ndarray, weights: np.ndarray, n_states: int) -> object:
    """Each pair's weights, scaled to 1, on the states from its `first` on. Those beyond either end fall on it."""
    successors = np.clip(first[:, None] + np.arange(weights.shape[-1]), 0, n_states - 1)
    return _rows(successors, weights / weights.sum(-1, keepdims=True), n_states)


def dam(scale: float = 1, seed: int = 0) -> Workload:
    """Release water for power. Inflow is the same at every level, so pairs that keep as much have the same row."""
    n, width = max(100, int(5000 * scale)), 60
    state, action = _all_pairs(n, 30)
    inflow = stats.gamma(4 + np.random.default_rng(seed).random(), scale=5).pdf(np.arange(1, width + 1))
    released = np.minimum(2 * action, state)
    rewards = np.sqrt(released) * (0.5 + state / n) - 20 * (state > 0.95 * n)
    return Workload(_banded(state - released, inflow, n), rewards, state, action, 0.99)


def fishery(scale: float = 1, seed: int = 0) -> Workload:
    """Choose the effort. Growth depends on the stock, so no two rows are equal."""
    n, width = max(100, int(4000 * scale)), 40
    state, action = _all_pairs(n, 50)
    catch = state * action * 0.0012
    mean = state - catch + (0.06 + 0.005 * np.random.default_rng(seed).random()) * state * (1 - state / n)
    first = np.floor(mean).astype(int) - width // 2
    weights = stats.norm.pdf(first[:, None] + np.arange(width), mean[:, None], 6)
    return Workload(_banded(first, weights, n), np.sqrt(catch) - 0.02 * action, state, action, 0.98)


def pricing(scale: float = 1, seed: int = 0) -> Workload:
    """Set a price, which shifts the demand, while deliveries come at a steady rate."""
    n, width = max(100, int(10_000 * scale)), 80
    state, action = _all_pairs(n, 12)
    demand = 52 - 3 * action + np.random.default_rng(seed).random()
    weights = stats.poisson.pmf(np.arange(width)[::-1], demand[:, None])
    rewards = (4 + 0.5 * action) * np.minimum(demand, state) / 10 - 0.002 * state
    return Workload(_banded(state + 35 - (width - 1), weights, n), rewards, state, action, 0.97)


def workforce(scale: float = 1, seed: int = 0) -> Workload:
    """Hire or let go, against random departures and a wavy return on each head."""
    n, width = max(100, int(8000 * scale)), 30
    state, action = _all_pairs(n, 20)
    leaving = 0.2 + 0.5 * state / n + 0.01 * np.random.default_rng(seed).random()
    weights = stats.binom.pmf(np.arange(width)[::-1], width - 1, leaving[:, None])
    rewards = np.sin(state / 150) + np.log1p(state / 500) - 0.004 * (action - 6) ** 2
    return Workload(_banded(state + 2 * action - 6 - (width - 1), weights, n), rewards, state, action, 0.99)


def menus(scale: float = 1, seed: int = 0) -> Workload:
    """Actions in no order: each has its own random drift, spread and reward."""
    rng, n, width = np.random.default_rng(seed), max(100, int(5000 * scale)), 48
    state, action = _all_pairs(n, 25)
    first = state + rng.integers(-10, 11, len(state)) - width // 2
    return Workload(_banded(first, rng.random((len(state), width)), n), rng.random(len(state)), state, action, 0.97)


def orbit(scale: float = 1, seed: int = 0) -> Workload:
    """A position on a ring, so that the band wraps around, and a choice of thrusts."""
    rng, n, width = np.random.default_rng(seed), max(100, int(10_000 * scale)), 32
    state, action = _all_pairs(n, 16)
    successors = ((state + 3 * action - 30)[:, None] + np.arange(width)) % n
    rewards = np.cos(state * 10 * np.pi / n) - 0.01 * (action - 5) ** 2 + 0.1 * rng.random(len(state))
    return Workload(_rows(successors, rng.dirichlet(np.ones(width), len(state)), n), rewards, state, action, 0.98)


def seasons(scale: float = 1, seed: int = 0) -> Workload:
    """A stock under five kinds of weather, which is numbered first, so that a row has three bands far apart."""
    rng, levels, width = np.random.default_rng(seed), max(40, int(1500 * scale)), 20
    state, action = _all_pairs(5 * levels, 24)
    weather, level = np.divmod(state, levels)
    used = np.minimum(action, level)
    after = np.minimum((level - used)[:, None, None] + np.arange(width), levels - 1)
    successors = (weather[:, None, None] + np.arange(-1, 2)[:, None]) % 5 * levels + after
    inflow = stats.binom.pmf(np.arange(width), width - 1, (0.2 + 0.12 * weather + 0.1 * level / levels)[:, None])
    weights = np.array([0.1, 0.8, 0.1])[:, None] * inflow[:, None]
    rows = _rows(successors.reshape(len(state), -1), weights.reshape(len(state), -1), 5 * levels)
    return Workload(rows, np.sqrt(used) * (2 - 0.3 * weather + 0.01 * rng.random()), state, action, 0.985)


def warehouse(scale: float = 1, seed: int = 0) -> Workload:
    """Order with a fixed cost and backlogs, where a fuller shelf draws more demand."""
    n, width = max(100, int(2500 * scale)), 45
    state, action = _all_pairs(n, 60)
    demand = 14 + 8 * state / n + np.random.default_rng(seed).random()
    weights = stats.nbinom.pmf(np.arange(width)[::-1], 12, 12 / (12 + demand[:, None]))
    stock = state - n // 10
    rewards = 3 * demand - action - 25 * (action > 0) - 0.02 * np.maximum(stock, 0) - 0.4 * np.maximum(-stock, 0)
    return Workload(_banded(state + action - (width - 1), weights, n), rewards, state, action, 0.99)


def clinic(scale: float = 1, seed: int = 0) -> Workload:
    """Open so many theatres for a waiting list, which fewer people join as it grows."""
    n, width = max(100, int(6000 * scale)), 64
    state, action = _all_pairs(n, 15)
    arriving = 30 - 12 * state / n + np.random.default_rng(seed).random()
    weights = stats.poisson.pmf(np.arange(width), arriving[:, None])
    rewards = -0.01 * state - 0.8 * action - 0.1 * np.maximum(action - 8, 0) ** 2
    return Workload(_banded(state - 3 * action, weights, n), rewards, state, action, 0.98)


def cracks(scale: float = 1, seed: int = 0) -> Workload:
    """Repair a share of the damage, which grows faster the more there is. Rows lie far from the diagonal."""
    n, width = max(100, int(5000 * scale)), 50
    state, action = _all_pairs(n, 20)
    left = state * (19 - action) // 19
    weights = stats.gamma.pdf(np.arange(1, width + 1), 2 + 6 * left[:, None] / n + action[:, None] / 50, scale=4)
    rewards = -30 * (state / n) ** 2 - (action > 0) * (8 + np.random.default_rng(seed).random() + 0.2 * action**2)
    return Workload(_banded(left, weights, n), rewards, state, action, 0.99)


def battery(scale: float = 1, seed: int = 0) -> Workload:
    """Buy or sell charge under an uncertain load, with losses that grow with the level and the flow."""
    n, width = max(100, int(3000 * scale)), 50
    state, action = _all_pairs(n, 41)
    flow = 2.0 * (action - 20)
    mean = 0.998 * state + flow - 0.002 * flow**2 + np.random.default_rng(seed).random()
    first = np.rint(mean).astype(int) - width // 2
    weights = stats.laplace.pdf(first[:, None] + np.arange(width), mean[:, None], 5)
    rewards = -flow * (1.2 - 0.5 * state / n) - 0.01 * flow**2 - 200 * np.exp(-state / 40)
    return Workload(_banded(first, weights, n), rewards, state, action, 0.985)


def aquifer(scale: float = 1, seed: int = 0) -> Workload:
    """Pump from a deep store whose recharge is skewed, and differs at random from level to level."""
    rng, n, width = np.random.default_rng(seed), max(100, int(12_000 * scale)), 64
    state, action = _all_pairs(n, 15)
    weights = stats.lognorm.pdf(np.arange(1, width + 1), 0.5, scale=rng.uniform(16, 20, (n, 1)))[state]
    rewards = 4 * np.log1p(action) - action * (1.1 - state / n)
    return Workload(_banded(state - 3 * action, weights, n), rewards, state, action, 0.975)


def fund(scale: float = 1, seed: int = 0) -> Workload:
    """Choose a payout and a share of risky assets, so that the actions have two dimensions."""
    n, width = max(100, int(4000 * scale)), 36
    state, action = _all_pairs(n, 48)
    payout, risk = np.divmod(action, 6)
    payout = np.minimum(3 * payout, state)
    mean = state - payout + 2 + (0.4 * risk + 1 + 0.1 * np.random.default_rng(seed).random()) * np.log1p(state / 50)
    first = np.floor(mean).astype(int) - width // 2
    weights = stats.logistic.pdf(first[:, None] + np.arange(width), mean[:, None], 0.6 + 0.7 * risk[:, None])
    return Workload(_banded(first, weights, n), np.log(1 + payout) - 0.01 * risk**2, state, action, 0.97)


def herd(scale: float = 1, seed: int = 0) -> Workload:
    """Sell or buy animals at a spread, while births fall off with crowding."""
    n, width = max(100, int(3500 * scale)), 70
    state, action = _all_pairs(n, 31)
    traded = np.maximum(2 * (action - 20), -state)
    births = 3 + (120 + np.random.default_rng(seed).random()) * (state / n) * (1 - state / n)
    weights = stats.poisson.pmf(np.arange(width), births[:, None])
    rewards = np.where(traded < 0, 1.0, 1.3) * -traded - 0.004 * traded**2 + 0.2 * np.sqrt(state) - 0.003 * state
    return Workload(_banded(state + traded - 8, weights, n), rewards, state, action, 0.98)


def adverts(scale: float = 1, seed: int = 0) -> Workload:
    """Spend on goodwill, which wears off, for sales that rise in the shape of an S."""
    n, width = max(100, int(12_000 * scale)), 32
    state, action = _all_pairs(n, 14)
    mean = state * 0.997 + 11 * np.sqrt(action)
    first = np.floor(mean).astype(int) - width // 2
    weights = stats.laplace.pdf(first[:, None] + np.arange(width), mean[:, None], 4)
    sales = 400 / (1 + np.exp((0.4 + 0.02 * np.random.default_rng(seed).random() - state / n) * 10))
    return Workload(_banded(first, weights, n), sales - 3 * action, state, action, 0.99)


BANDED: dict[str, Callable[..., Workload]] = {
    one.__name__: one for one in (dam, fishery, pricing, workforce, menus, orbit, seasons, warehouse, clinic, cracks)
}
BANDED_HELD_OUT: dict[str, Callable[..., Workload]] = {
    one.__name__: one for one in (battery, aquifer, fund, herd, adverts)
}
