"""Many draws in one call, from arrays to proven values, beside vectorised NumPy: python benchmarks/batches.py [WORD]

NumPy checks no row and proves no bound. Its arrays are laid out whichever way was quickest for it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import fastest

import bellwright as bw

CHAINS, DECISIONS, DISCOUNT = "draw,state,next", "draw,state,action,next", 0.97
Race = tuple[Callable[[], np.ndarray], Callable[[], np.ndarray]]


def dense(draws: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(draws)
    return rng.dirichlet(np.full(shape[0], 0.3), (draws, *shape)), rng.random((draws, *shape))


def tunnels(draws: int, states: int) -> tuple[np.ndarray, np.ndarray]:
    """Each state leads to the next, back to the first, or to the last, which is never left."""
    rng, P, living = np.random.default_rng(draws), np.zeros((draws, states, states)), np.arange(states - 1)
    for successors, chances in zip((living + 1, 0, -1), rng.dirichlet([20, 5, 1], (states - 1, draws)).T, strict=True):
        P[:, living, successors] += chances
    P[:, -1, -1] = 1
    return P, rng.random((draws, states)) * (np.arange(states) < states - 1)


def backwards(matrices: Callable[[int], np.ndarray], R: np.ndarray, steps: int, *, by_last_axis: bool) -> np.ndarray:
    rewards = R.T.copy() if by_last_axis else R
    values, product = np.zeros(rewards.shape), "snd,nd->sd" if by_last_axis else "dsn,dn->ds"
    for step in reversed(range(steps)):
        values = rewards + DISCOUNT * np.einsum(product, matrices(step), values)
    return values.T if by_last_axis else values


def horizon(arrays: Callable[..., tuple[np.ndarray, np.ndarray]], draws: int, states: int, steps: int) -> Race:
    P, R = arrays(draws, states)

    def peer() -> np.ndarray:
        matrix = P.transpose(1, 2, 0).copy() if states < 30 else P
        return backwards(lambda step: matrix, R, steps, by_last_axis=states < 30)

    return peer, lambda: bw.evaluate(bw.from_arrays(P, R, axes=CHAINS), bw.Horizon(steps, DISCOUNT)).values


def ages(draws: int, states: int, steps: int) -> Race:
    P, R = dense(draws * steps, states)
    P, R = P.reshape(steps, draws, states, states), R[:draws]

    def ours() -> np.ndarray:
        batch = bw.by_step([bw.from_arrays(matrices, R, axes=CHAINS) for matrices in P])
        return bw.evaluate(batch, bw.Horizon(steps, DISCOUNT)).values

    return partial(backwards, P.__getitem__, R, steps, by_last_axis=False), ours


def discounted(arrays: Callable[..., tuple[np.ndarray, np.ndarray]], draws: int, states: int) -> Race:
    P, R = arrays(draws, states)
    return (
        lambda: np.linalg.solve(np.eye(states) - DISCOUNT * P, R[..., None])[..., 0],
        lambda: bw.evaluate(bw.from_arrays(P, R, axes=CHAINS), bw.Discounted(DISCOUNT)).values,
    )


def decisions(draws: int, states: int, actions: int) -> Race:
    P, R = dense(draws, states, actions)

    def peer() -> np.ndarray:
        draw, state, policy, better = np.arange(draws)[:, None], np.arange(states), None, R.argmax(axis=2)
        while not np.array_equal(policy, better):
            policy, taken = better, (draw, state, better)
            values = np.linalg.solve(np.eye(states) - DISCOUNT * P[taken], R[taken][..., None])
            better = (R + DISCOUNT * (P.reshape(draws, -1, states) @ values).reshape(R.shape)).argmax(axis=2)
        return values[..., 0]

    return peer, lambda: bw.solve(bw.from_arrays(P, R, axes=DECISIONS), bw.Discounted(DISCOUNT)).values


def trace(draws: int, states: int, steps: int) -> Race:
    P, _ = dense(draws, states)

    def peer() -> np.ndarray:
        matrix, shares = P.transpose(1, 2, 0).copy(), np.zeros((steps + 1, states, draws))
        shares[0, 0] = 1
        for step in range(steps):
            np.einsum("snd,sd->nd", matrix, shares[step], out=shares[step + 1])
        return shares.transpose(2, 0, 1)

    return peer, lambda: bw.cohort(bw.from_arrays(P, axes=CHAINS, start=0), steps).shares


RACES = {
    "10,000 chains of 3, 75 steps": partial(horizon, dense, 10_000, 3, 75),
    "5,000 chains of 20, 480 steps": partial(horizon, dense, 5000, 20, 480),
    "500 chains of 100, 75 steps": partial(horizon, dense, 500, 100, 75),
    "1,000 tunnels of 80, 75 steps": partial(horizon, tunnels, 1000, 80, 75),
    "10 chains of 4, 75 steps": partial(horizon, dense, 10, 4, 75),
    "10,000 chains of 4, at each of 75 ages": partial(ages, 10_000, 4, 75),
    "1,000 chains of 4, at each of 75 ages": partial(ages, 1000, 4, 75),
    "10,000 cohort traces of 4, 75 steps": partial(trace, 10_000, 4, 75),
    "10,000 chains of 3, discounted": partial(discounted, dense, 10_000, 3),
    "500 chains of 100, discounted": partial(discounted, dense, 500, 100),
    "200 tunnels of 250, discounted": partial(discounted, tunnels, 200, 250),
    "10,000 MDPs of 10 by 3": partial(decisions, 10_000, 10, 3),
    "300 MDPs of 100 by 4": partial(decisions, 300, 100, 4),
    "10 MDPs of 30 by 3": partial(decisions, 10, 30, 3),
}


def main(word: str = "") -> None:
    print("| draws | NumPy, ms | Bellwright, ms | ratio |\n|---|---|---|---|")
    for name, race in RACES.items():
        if word in name:
            peer, ours = race()
            ours()
            (theirs, reference), (seconds, values) = fastest(peer, budget=0.5), fastest(ours, budget=0.5)
            np.testing.assert_allclose(values, reference, rtol=2e-6, atol=1e-12)
            print(f"| {name} | {1e3 * theirs:.3g} | {1e3 * seconds:.3g} | {theirs / seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
