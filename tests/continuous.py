"""Random models with stiff rates or with durations, and their answers in 100 digits."""

import itertools
from decimal import Context, Decimal, localcontext

import numpy as np

import bellwright as bw
from bellwright.model import Draft, Labels, Rows, assemble

DIGITS = Context(100)
TINY = Decimal("1e-80")


def decimals(numbers):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(numbers, float))


def stiff_rates(rng, size, actions=1, density=0.5, ring=True):
    """By action, state and successor, from 1e-6 to 1e3. With the `ring`, every policy is irreducible."""
    shape = actions, size, size
    present = (rng.random(shape) < density) | (ring & np.roll(np.eye(size, dtype=bool), 1, axis=1))
    return np.where(present & ~np.eye(size, dtype=bool), 10 ** rng.uniform(-6, 3, shape), 0)


def with_durations(chances, durations, once, per_time=None):
    """From arrays by action, state and successor, and rewards by state and action."""
    n_actions, size, _ = chances.shape
    state, action = np.divmod(np.arange(size * n_actions), n_actions)
    rows = Rows.of(
        size * np.arange(len(state) + 1), np.tile(np.arange(size), len(state)), chances[action, state].ravel()
    )
    draft = Draft(
        states=Labels(size),
        actions=Labels(n_actions, "action"),
        pair_state=state,
        pair_action=action,
        rows=rows,
        durations=durations[action, state].ravel(),
        pair_rewards={"reward": once.ravel()},
        time_rewards={} if per_time is None else {"reward": per_time.ravel()},
    )
    return assemble(draft)


def generator(rates):
    rates = rates.copy()
    rates[np.diag_indices(len(rates))] -= rates.sum(axis=1)
    return rates


def solved(matrix, b):
    rows = np.column_stack([matrix, b])
    for k in range(len(b)):
        pivot = k + np.abs(rows[k:, k]).argmax()
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[k] /= rows[k, k]
        others = np.arange(len(b)) != k
        rows[others] -= np.outer(rows[others, k], rows[k])
    return rows[:, -1]


def stationary(matrix):
    """Of a generator."""
    equations, b = matrix.T.copy(), decimals(np.zeros(len(matrix)))
    equations[-1], b[-1] = Decimal(1), Decimal(1)
    return solved(equations, b)


def exponential(matrix, time):
    """By Taylor's series for a very short time, and squaring."""
    squarings = max(int(float(np.abs(matrix).sum(axis=1).max()) * time).bit_length(), 0) + 20
    small, identity = matrix * Decimal(time) / 2**squarings, decimals(np.eye(len(matrix)))
    power = identity
    for k in range(16, 0, -1):
        power = identity + small @ power / k
    for _ in range(squarings):
        power = power @ power
    return power


def up_to(matrix, rewards, last, time):
    """The reward until then, and what the state is worth at the end."""
    size = len(matrix)
    whole = decimals(np.zeros((size + 1, size + 1)))
    whole[:size, :size], whole[:size, size] = matrix, rewards
    return (exponential(whole, time) @ np.append(last, Decimal(1)))[:size]


def best(value_of, n_actions, size):
    """The greatest value of each state over all deterministic policies, each given as weights by state and action."""
    policies = itertools.product(range(n_actions), repeat=size)
    return np.max([value_of(decimals(np.eye(n_actions)[list(policy)])) for policy in policies], axis=0)


def mixture(weights, by_action):
    return sum(weights[:, action, None] * matrix for action, matrix in enumerate(by_action))


def assert_holds(found, exact, width=2e-6, floor=0.0):
    """The bounds hold the exact numbers, and are this close."""
    with localcontext(DIGITS):
        for lower, upper, right in zip(found.lower.tolist(), found.upper.tolist(), exact, strict=True):
            assert Decimal(lower) - TINY <= right <= Decimal(upper) + TINY, (lower, float(right), upper)
            assert upper - lower <= width * abs(float(right)) + floor, (lower, upper)


def repairable(size, fail=1e-3, repair=1.0, **options):
    """So many machines, each of which fails and is repaired on its own. The state counts those that are down."""
    down = np.arange(size + 1)
    return bw.from_rates(np.diag(fail * (size - down[:-1]), 1) + np.diag(repair * down[1:], -1), **options)


def polling(stations, speed):
    """A server looks at each station in turn, and serves any that is full. Work arrives at the rate 0.8 in all."""

    def events(state):
        at, is_serving, full = state
        following = (at + 1) % stations
        for station in range(stations):
            if not full >> station & 1:
                yield 0.8 / stations, (at, is_serving, full | 1 << station)
        if is_serving:
            yield 1.0, (following, 0, full & ~(1 << at))
        else:
            yield speed, (at, 1, full) if full >> at & 1 else (following, 0, full)

    return bw.from_function((0, 0, 0), None, events, rates=True, compile=False)
