"""All break-even points of a bandit arm, and many budgets: python benchmarks/what_if.py"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import bellwright as bw

DISCOUNT = 0.96


def show(name: str, call: Callable[[], object]) -> None:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    print(f"{name:<40}{min(seconds):8.3f} s", flush=True)


def fleet(n: int, extra_costs: int = 0) -> bw.Model:
    """Units that wear through `n` states, and can be left, repaired or replaced."""
    rng, (state, action) = np.random.default_rng(0), np.divmod(np.arange(3 * n), 3)
    after = np.choose(action, [state, state - n // 8, 0 * state])[:, None]
    successors = np.clip(after + rng.integers(0, max(n // 15, 2), (3 * n, 4)), 0, n - 1).ravel()
    chances = rng.dirichlet(np.ones(4), 3 * n).ravel()
    rows = sparse.csr_array((chances, successors, np.arange(0, 12 * n + 1, 4)), (3 * n, n))
    health = 1 - state / n + 0.1 * rng.random(3 * n)
    costs = {"spend": action**2 * (1 + rng.random(3 * n))} | {
        f"cost {i}": rng.random(3 * n) for i in range(extra_costs)
    }
    return bw.from_pairs(rows, {"health": health}, state, action, costs=costs, start=np.full(n, 1 / n))


def main() -> None:
    rng = np.random.default_rng(1)
    arm = bw.from_arrays({name: rng.dirichlet(np.ones(300), 300) for name in ("rest", "play")}, rng.random((300, 2)))
    show("bandit arm, 300 states", partial(bw.sweep, arm, bw.Average(), (-2, 2), action="rest", change="add"))

    model, limits = fleet(93, 30), {f"cost {i}": 0.51 / (1 - DISCOUNT) for i in range(30)}
    objective, dynamics = bw.Discounted(DISCOUNT, reward="health"), model.dynamics
    show("30 budgets, 93 states", partial(bw.solve_constrained, model, objective, at_most=limits))
    flow = (np.eye(93)[dynamics.pair_state] - DISCOUNT * dynamics.pair_rows().matrix(93).toarray()).T
    health, *costs = (model.reward(name).per_pair for name in ("health", *limits))
    show("  HiGHS on its ready matrices", partial(linprog, -health, costs, list(limits.values()), flow, model.start))

    horizon = bw.Horizon(30, DISCOUNT, reward="health")
    for n in (3, 93, 2000):
        show(
            f"30 caps, {n:,} states", partial(bw.solve_constrained, fleet(n), horizon, each_step_at_most={"spend": 0.3})
        )


if __name__ == "__main__":
    main()
