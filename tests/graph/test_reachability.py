from itertools import product

import numpy as np
from random_dynamics import closure, random_dynamics

from bellwright.graph.end_components import almost_sure_reach
from bellwright.graph.reachability import Graph


def outcomes(dynamics, goal):
    """For each deterministic policy, from which states it may reach the goal, and from which it must."""
    first = dynamics.first_pair
    for pairs in product(*(range(first[s], first[s + 1]) for s in range(dynamics.n_states))):
        yield outcome(dynamics, goal, np.array(pairs))


def outcome(dynamics, goal, pairs):
    reaches = closure(dynamics, np.isin(np.arange(dynamics.n_pairs), pairs[~goal]))
    may = reaches[:, goal].any(axis=1)
    return may, ~reaches[:, ~may].any(axis=1)


def test_searches_agree_with_trying_every_policy():
    for seed in range(200):
        dynamics = random_dynamics(seed, most_states=6)
        graph, goal = Graph(dynamics), np.random.default_rng(seed).random(dynamics.n_states) < 0.25
        may, must = map(np.array, zip(*outcomes(dynamics, goal), strict=True))
        assert np.array_equal(graph.reaching(goal).states, may.any(axis=0))
        assert np.array_equal(graph.forced_towards(goal).states, may.all(axis=0))
        sure, safe = almost_sure_reach(graph, goal, graph.pairs_at(~goal))
        assert np.array_equal(sure.states, must.any(axis=0))
        for policy in (sure.via, graph.attractor_policy(sure, safe)):
            assert np.array_equal(outcome(dynamics, goal, policy)[1], sure.states)
