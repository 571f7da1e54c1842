"""Soft solves and gradients beside hand-written NumPy and SciPy: python benchmarks/estimation.py

The bus engines have the published model, and a sample of choices that is drawn from it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse
from timing import fastest

import bellwright as bw

BUS_DISCOUNT, MILEAGES = 0.9999, 90
RUNS, SECONDS = 1000, 1.0  # the most for each job


def bus_engines() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transitions by action, the features of each state and action, and counts of choices."""
    mileage, kept = np.arange(MILEAGES), np.zeros((MILEAGES, MILEAGES))
    for miles, share in enumerate(np.array([1682, 2555, 55]) / 4292):
        np.add.at(kept, (mileage, np.minimum(mileage + miles, MILEAGES - 1)), share)
    moves, features = np.array([kept, np.tile(kept[0], (MILEAGES, 1))]), np.zeros((MILEAGES, 2, 2))
    features[:, 1, 0], features[:, 0, 1] = -1, -0.001 * mileage
    truth = bw.solve(bw.from_arrays(moves, features @ [10.075, 2.293]), bw.Discounted(BUS_DISCOUNT), temperature=1)
    shares = bw.long_run(truth.model.under(truth.policy)).values[:, None] * truth.choice_probabilities
    return moves, features, np.random.default_rng(0).multinomial(4292, shares.ravel()).reshape(MILEAGES, 2)


def estimate(moves: np.ndarray, features: np.ndarray, seen: np.ndarray) -> np.ndarray:
    model, objective, last = bw.from_arrays(moves), bw.Discounted(BUS_DISCOUNT), None

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal last
        last = bw.solve(model.with_rewards(features @ parameters), objective, temperature=1, warm_start=last)
        return -last.log_likelihood(seen), -bw.gradient(last, choices=seen).rewards @ features.reshape(-1, 2)

    return optimize.minimize(loss, [2.0, 10.0], jac=True).x


def estimate_by_hand(moves: np.ndarray, features: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Warm-started Newton steps and one transposed solve, with no checks and no bounds."""
    values, identity = np.zeros(MILEAGES), np.eye(MILEAGES)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal values
        rewards = (features @ parameters).T
        while True:
            q = rewards + BUS_DISCOUNT * (moves @ values)
            image = np.logaddexp(q[0], q[1])
            chances, residual = np.exp(q - image), image - values
            matrix = identity - BUS_DISCOUNT * np.einsum("as,asn->sn", chances, moves)
            if np.ptp(residual) < 1e-10:
                break
            values = values + np.linalg.solve(matrix, residual)
            values -= values[0]
        direct = seen.T - chances * seen.sum(axis=1)
        visits = np.linalg.solve(matrix.T, BUS_DISCOUNT * direct.ravel() @ moves.reshape(-1, MILEAGES))
        return -(seen.T * (q - image)).sum(), -np.einsum("as,sak->k", direct + chances * visits, features)

    return optimize.minimize(loss, [2.0, 10.0], jac=True).x


def soft_values(model: bw.Model, objective: Any) -> np.ndarray:
    return bw.solve(model, objective, temperature=1).values


def soft_values_by_hand(moves: Any, rewards: np.ndarray, objective: Any) -> np.ndarray:
    """Soft value iteration, which under a discount stops by MacQueen's bounds."""
    values, discount = np.zeros(len(rewards)), objective.discount
    for _ in range(objective.n_steps or 10**9):
        q = np.ascontiguousarray((rewards + discount * (moves @ values).reshape(rewards.shape)).T)
        best = q.max(axis=0)
        values, before = best + np.log(np.exp(q - best).sum(axis=0)), values
        if objective.n_steps is None and np.ptp(values - before) * discount / (1 - discount) < 1e-6:
            return values + (values - before).mean() * discount / (1 - discount)
    return values


def race(name: str, ours: Callable[[], np.ndarray], by_hand: Callable[[], np.ndarray]) -> None:
    (our_time, found), (their_time, right) = fastest(ours, RUNS, SECONDS), fastest(by_hand, RUNS, SECONDS)
    np.testing.assert_allclose(found, right, rtol=1e-4)
    print(f"{name:48} {1000 * our_time:9.3f} ms {1000 * their_time:9.3f} ms by hand {their_time / our_time:6.1f}x")


def main() -> None:
    buses = bus_engines()
    race("bus engines, maximum likelihood", partial(estimate, *buses), partial(estimate_by_hand, *buses))
    for name, model, objective in [
        ("10 random states", bw.examples.garnet(10), bw.Discounted(0.99)),
        ("50 random states, 100 steps", bw.examples.garnet(50), bw.Horizon(100)),
        ("200,000 random states", bw.examples.garnet(200_000), bw.Discounted(0.99)),
        ("a ring of 20,000 states", ring(20_000), bw.Discounted(0.999)),
    ]:
        moves = model.dynamics.pair_rows().matrix(model.n_states)
        moves = moves.toarray() if model.n_states < 100 else moves
        rewards = model.reward().per_pair.reshape(model.n_states, -1)
        race(name, partial(soft_values, model, objective), partial(soft_values_by_hand, moves, rewards, objective))


def ring(size: int) -> bw.Model:
    """A walk that drifts either way, so that sweeps are slow."""
    step = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    return bw.from_arrays([0.7 * step + 0.3 * step.T, 0.3 * step + 0.7 * step.T], np.sin(np.arange(size) / 100))


if __name__ == "__main__":
    main()
