"""Models that change with the step, beside NumPy: python benchmarks/steps.py cohort | life-cycle"""

from __future__ import annotations

import argparse
import time

import numpy as np
from scipy.special import ndtr
from timing import fastest

import bellwright as bw

YEARS, YEARLY = 75, 1 / 1.03
WEALTH, INCOMES, PATIENCE = np.linspace(0, 40, 1000), 15, 0.96


def cohort() -> None:
    """Four health states, with mortality by age."""
    dies = np.minimum(0.001 * 1.08 ** np.arange(YEARS)[:, None] * [1, 3, 10], 1)
    matrices = np.zeros((YEARS, 4, 4))
    matrices[:, :3, :3] = (1 - dies[:, :, None]) * [[0.86, 0.14, 0], [0.4, 0.5, 0.1], [0, 0, 1]]
    matrices[:, :3, 3], matrices[:, 3, 3] = dies, 1
    costs = np.array([2000, 4000, 15000, 0.0])

    def by_numpy() -> float:
        shares = np.eye(YEARS + 1, 4)
        for year in range(YEARS):
            shares[year + 1] = shares[year] @ matrices[year]
        return np.trapezoid(shares @ costs * YEARLY ** np.arange(YEARS + 1))

    def build() -> bw.Model:
        return bw.by_step([bw.from_arrays(matrix, costs=costs, start=0) for matrix in matrices])

    model, objective = build(), bw.Horizon(YEARS, YEARLY, counting="trapezoid")
    jobs = {
        "evaluate": lambda: bw.evaluate(model, objective).start_value,
        "cohort": lambda: bw.cohort(model, YEARS, discount=YEARLY, counting="trapezoid").totals["cost"][-1],
        "from_arrays, by_step and evaluate": lambda: bw.evaluate(build(), objective).start_value,
    }
    peer, right = fastest(by_numpy, 500)
    print(f"{'NumPy, without bounds':36}{1e3 * peer:8.3f} ms")
    for name, job in jobs.items():
        seconds, total = fastest(job, 500)
        assert np.isclose(total, right, rtol=1e-12, atol=0)
        print(f"{name:36}{1e3 * seconds:8.3f} ms{peer / seconds:7.2f}x")


def life_cycle(ages: int) -> None:
    """Saving out of a risky income that rises and falls with age. An action is the next level of wealth."""
    shocks = np.linspace(-0.7, 0.7, INCOMES)
    edges = np.concatenate([[-np.inf], (shocks[1:] + shocks[:-1]) / 2, [np.inf]])
    moves = np.diff(ndtr((edges - 0.9 * shocks[:, None]) / 0.1))
    share, grid = np.arange(ages) / ages, bw.Grid(wealth=len(WEALTH), income=INCOMES)
    incomes = np.outer(np.where(share < 0.7, 1 + 2 * share * (1 - share), 0.6), np.exp(shocks))

    def by_numpy() -> np.ndarray:
        values, saved = np.zeros((len(WEALTH), INCOMES)), np.empty((ages, len(WEALTH), INCOMES), np.int64)
        for age in reversed(range(ages)):
            spent = (1.02 * WEALTH[:, None] + incomes[age])[:, :, None] - WEALTH
            with np.errstate(divide="ignore"):
                worth = np.where(spent > 0, -1 / spent, -np.inf) + PATIENCE * (moves @ values.T)
            saved[age] = worth.argmax(axis=2)
            values = np.take_along_axis(worth, saved[age][:, :, None], axis=2)[:, :, 0]
        return values.ravel()

    def affordable(state, income):
        return range(np.searchsorted(WEALTH, 1.02 * WEALTH[state[0]] + income[state[1]]))

    def save(state, saved, income):
        yield 1.0, (saved, state[1]), -1 / (1.02 * WEALTH[state[0]] + income[state[1]] - WEALTH[saved])

    def from_functions() -> np.ndarray:
        first = bw.from_function(grid, affordable, save, exogenous={"income": moves}, parameters=incomes[0])
        model = bw.by_step(lambda age: first.with_parameters(incomes[age]) if age else first, steps=ages)
        return bw.solve(model, bw.Horizon(ages, PATIENCE)).values

    times, results = [], []
    for name, job in ("NumPy", by_numpy), ("from_function, by_step and solve", from_functions):
        started = time.perf_counter()
        results.append(job())
        times.append(time.perf_counter() - started)
        print(f"{name:36}{times[-1]:8.2f} s{times[0] / times[-1]:7.2f}x", flush=True)
    assert np.allclose(*results, rtol=1e-9, atol=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["cohort", "life-cycle"])
    parser.add_argument("--ages", type=int, default=60)
    arguments = parser.parse_args()
    if arguments.which == "cohort":
        cohort()
    else:
        life_cycle(arguments.ages)
