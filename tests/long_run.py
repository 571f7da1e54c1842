"""Small models rich in cycles, and their undiscounted answers in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
from exact import solve_linear

import bellwright as bw


def cyclic_model(seed, most_states=5, signs=(-1, 1)):
    """Zero rewards, self-loops, certain moves and several closed classes, with rewards of the given signs."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, most_states + 1))
    state = np.repeat(np.arange(n), rng.integers(1, rng.choice([2, 3, 4, 4]), n))
    action = np.arange(len(state)) - np.searchsorted(state, state)
    rows, drift, style = np.zeros((len(state), n)), rng.random() < 0.6, rng.integers(4)
    for pair, own in enumerate(state):
        for _ in range(rng.choice([1, 1, 2, 2, 3])):
            end = own if rng.random() < 0.2 else rng.integers(own + 1 if drift and rng.random() < 0.7 else n)
            rows[pair, end] += [1, rng.integers(1, 4), rng.random(), 10 ** -rng.uniform(0, 9)][style]
    if drift:
        rows[state == 0] = np.arange(n) == 0
    sizes = [rng.integers(1, 3, len(state)), rng.random(len(state)), 10 ** rng.uniform(-6, 6, len(state))]
    rewards = sizes[rng.choice([0, 0, 1, 2])] * rng.choice(signs, len(state))
    rewards = rewards * (rng.random(len(state)) < rng.choice([0.4, 0.8]))
    rewards = np.where(drift & (state == 0), 0, rewards) * 2.0 ** rng.choice([0, 0, -40, 40])
    return bw.from_pairs(rows / rows.sum(1, keepdims=True), rewards, state, action)


def reachable(chain, stops=()):
    """The set of states that each can lead to, itself included."""
    reach = [{i} | (set() if i in stops else {j for j, p in row.items() if p}) for i, (_, row) in enumerate(chain)]
    for middle in range(len(chain)):
        reach = [ends | reach[middle] if middle in ends else ends for ends in reach]
    return reach


def recurrent(chain):
    reach = reachable(chain)
    return {i for i, ends in enumerate(reach) if all(i in reach[j] for j in ends)}


def gathered(chain, rewards, fixed):
    """The solution of `x = rewards + P x` that has the `fixed` values, which every other state must lead to."""
    states = range(len(chain))
    matrix = [[(i == j) - (0 if i in fixed else chain[i][1].get(j, 0)) for j in states] for i in states]
    return solve_linear(matrix, [fixed.get(i, rewards[i]) for i in states])


def long_run_mean(chain, numbers):
    """By the ratio of what is gathered to the steps taken between two visits to the first state of a class."""
    reach, n = reachable(chain), len(chain)
    references = dict.fromkeys({min(reach[i]) for i in recurrent(chain)}, 0)
    sums, steps = gathered(chain, numbers, references), gathered(chain, [1] * n, references)
    means = {
        i: (numbers[i] + sum(p * sums[j] for j, p in chain[i][1].items()))
        / Fraction(1 + sum(p * steps[j] for j, p in chain[i][1].items()))
        for i in references
    }
    return gathered(chain, [0] * n, means)


def gain(chain):
    return long_run_mean(chain, [reward for reward, _ in chain])


def bias(chain):
    reach = reachable(chain)
    extra = [reward - mean for (reward, _), mean in zip(chain, gain(chain), strict=True)]
    relative = gathered(chain, extra, dict.fromkeys({min(reach[i]) for i in recurrent(chain)}, 0))
    return [h - mean for h, mean in zip(relative, long_run_mean(chain, relative), strict=True)]


def total(chain):
    """None where rewards go on for ever and yet average 0."""
    reach, paid = reachable(chain), {i for i in recurrent(chain) if chain[i][0]}
    finite = gathered(chain, [reward for reward, _ in chain], dict.fromkeys(recurrent(chain), 0))
    gains = gain(chain) if paid else [0] * len(chain)
    return [math.copysign(math.inf, g) if g else None if reach[i] & paid else finite[i] for i, g in enumerate(gains)]


def reach_probability(chain, target, avoid=frozenset()):
    reach = reachable(chain, target | avoid)
    fixed = {i: int(i in target) for i, ends in enumerate(reach) if i in target or not ends & target}
    return gathered(chain, [0] * len(chain), fixed)


def until(chain, target):
    missing = {i for i, p in enumerate(reach_probability(chain, target)) if p < 1}
    sums = gathered(chain, [reward for reward, _ in chain], dict.fromkeys(target | missing, 0))
    return [math.inf if i in missing else value for i, value in enumerate(sums)]


def stiff_model(seed, cancelling=False):
    """Moves that are all but certain, beside others as rare as 1e-30. Cancelling rewards are differences of heights."""
    rng = np.random.default_rng(seed)
    n, rarest = int(rng.integers(2, 7)), rng.choice([3, 9, 15, 30])
    state = np.repeat(np.arange(n), rng.integers(1, 3, n))
    rows = np.eye(n)[rng.integers(n, size=len(state))]
    for pair in np.repeat(np.arange(len(state)), rng.integers(3, size=len(state))):
        rows[pair, rng.integers(n)] += 10 ** -rng.uniform(0, rarest)
    if rng.random() < 0.6:
        rows[state == 0] = np.arange(n) == 0
    rows /= rows.sum(1, keepdims=True)
    heights, rewards = rng.integers(-2, 3, n) / 10, rng.integers(-1, 2, len(state)) * rng.choice([1, 0.1], len(state))
    rewards = heights[state] - rows @ heights if cancelling else rewards
    return bw.from_pairs(rows, rewards, state, np.arange(len(state)) - np.searchsorted(state, state))
