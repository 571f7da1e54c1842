"""Holding an undiscounted solve against every deterministic policy."""

import math
from itertools import product

import long_run
import numpy as np
from exact import assert_between, chain_of, pairs_of

import bellwright as bw


def best(model, value_of, minimize):
    """By state, over the policies that have a value there."""
    columns = zip(*map(value_of, product(*pairs_of(model))), strict=True)
    return [(min if minimize else max)((v for v in column if v is not None), default=None) for column in columns]


def assert_holds(solution, truth, value_of):
    assert_between(solution.lower, truth, solution.upper)
    if solution.policy_loss < math.inf:
        earned = value_of(chain_of(solution.policy))
        assert_between(solution.lower, earned, solution.upper)
        assert all(a == b or abs(a - b) <= solution.policy_loss for a, b in zip(truth, earned, strict=True))


def assert_solved(model, objective, value_of, floor=0.0, **options):
    """Each state also has six digits of its own, unless it is below `floor` of the largest reward."""
    solution, truth = bw.solve(model, objective, **options), best(model, value_of, objective.minimize)
    assert solution.policy_loss < math.inf
    assert_holds(solution, truth, value_of)
    floor *= np.abs(model.reward().per_pair).max()
    for lower, value, upper in zip(solution.lower, truth, solution.upper, strict=True):
        assert lower == upper or upper - lower <= max(1e-6 * abs(value), floor)
    return solution


def sets(model, seed):
    rng = np.random.default_rng([seed, 1])
    target, avoid = (set(np.flatnonzero(rng.random(model.n_states) < share).tolist()) for share in (0.3, 0.15))
    return target or {0}, avoid


def has_balanced_policy(model):
    """Whether some policy's rewards go on for ever and yet average about 0."""
    for chain in product(*pairs_of(model)):
        sizes = long_run.long_run_mean(chain, [abs(reward) for reward, _ in chain])
        if any(abs(gain) < 1e-12 * size for gain, size in zip(long_run.gain(chain), sizes, strict=True)):
            return True
    return False


def has_free_lunch(model, target):
    """Whether a policy can go round a cycle of negative cost short of the target."""
    for chain in product(*pairs_of(model)):
        stopped = [(0, {i: 1}) if i in target else step for i, step in enumerate(chain)]
        if min(long_run.gain(stopped)) < 0:
            return True
    return False
