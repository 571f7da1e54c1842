import numpy as np
import pytest
from random_dynamics import closure, random_dynamics, successor_sets

from bellwright.graph import end_components as module
from bellwright.graph.end_components import almost_sure_reach, end_components
from bellwright.graph.reachability import Graph
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.runtime.arrays import frozen, offsets_of


def pairs_on_cycles(dynamics, allowed):
    """The textbook method: drop each pair from whose successors there may be no way back, until none is left."""
    successors = successor_sets(dynamics)
    while True:
        reaches = closure(dynamics, allowed)
        kept = allowed & [
            reaches[list(ends), state].all() for state, ends in zip(dynamics.pair_state, successors, strict=True)
        ]
        if np.array_equal(kept, allowed):
            return kept, reaches
        allowed = kept


@pytest.mark.parametrize("plain_rounds", [0, 3])
def test_end_components_match_the_textbook_method(plain_rounds, monkeypatch):
    monkeypatch.setattr(module, "PLAIN_ROUNDS", plain_rounds)
    for seed in range(300):
        dynamics = random_dynamics(seed, most_states=14)
        allowed = np.random.default_rng(seed).random(dynamics.n_pairs) < (0.8 if seed % 3 else 1)
        found = end_components(Graph(dynamics), allowed)
        inner, reaches = pairs_on_cycles(dynamics, allowed)
        assert np.array_equal(found.inner, inner)
        members = np.unique(dynamics.pair_state[inner])
        assert np.array_equal(np.flatnonzero(found.states), members)
        label = found.of_state[members]
        assert np.array_equal(label[:, None] == label, reaches[np.ix_(members, members)])
        assert set(label) == set(range(found.size))


def ladder(rungs, width):
    """Rings of `width` states. Each state can go round its ring, or toss a coin for the ring above or below."""
    n = rungs * width
    state = np.arange(n)
    around = state - state % width + (state + 1) % width
    down, up = np.maximum(state - width, state % width), np.minimum(state + width, n - 1)
    up[:width] = down[:width]
    successors = np.stack([around, down, up], axis=1).ravel()
    rows = Rows.of(offsets_of(np.tile([1, 2], n)), successors, np.tile([1, 0.5, 0.5], n))
    return Graph(Dynamics(frozen(np.arange(n + 1, dtype=np.int32) * 2), rows, None, 2, 0.0))


@pytest.mark.parametrize("width", [1, 2, 7])
def test_a_ladder_of_small_components_takes_few_rounds(width, monkeypatch):
    graph, rounds, cut = ladder(10_000, width), [], module._cut
    monkeypatch.setattr(module, "_cut", lambda *args, **options: rounds.append(1) or cut(*args, **options))
    assert end_components(graph).size == 10_000
    top = np.arange(graph.dynamics.n_states) >= graph.dynamics.n_states - width
    assert np.array_equal(almost_sure_reach(graph, top, graph.pairs_at(~top))[0].states, top)
    assert len(rounds) < 25
