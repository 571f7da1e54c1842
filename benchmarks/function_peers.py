"""From a model's source to its answer, beside the peers: python benchmarks/function_peers.py [NAME ...]

Each side is a new process, so imports and compiling count. The peers use their own bundled models where they have
them, and stop at their default tolerances, which are looser than ours or the same. Both answers are shown.
They need `pip install mdpax dynaplex`, which may be in another environment, named by --peer-python.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

MOST_ORDERED = 5  # in De Moor's model: 46,656 states
WEALTH, PATIENCE = np.linspace(0.01, 5, 1000), 0.98


def de_moor() -> float:
    import bellwright as bw

    return bw.solve(bw.examples.perishable(MOST_ORDERED), bw.Discounted(0.99)).start_value


def de_moor_by_mdpax() -> float:
    """Its values are only right up to a constant, so the answer is the middle of MacQueen's bounds from one sweep."""
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=5, lead_time=2, max_order_quantity=MOST_ORDERED)
    solver = ValueIteration(problem, gamma=0.99, verbose=0)
    before = np.array(solver.solve().values)
    change = np.array(solver.solve(max_iterations=1).values) - before
    return -float(before[0] + (change.min() + change.max()) / 2 / 0.01)


def hendrix(most: int = 10) -> float:
    """Two products that last two days. Half of those who find no B take an A.

    An order is at most twice the mean demand, as in the paper.
    """
    from scipy.stats import binom, poisson

    import bellwright as bw

    stocks, counts = 2 * most + 1, np.arange(6 * most)
    sales = np.zeros((stocks,) * 4)  # by the stock of each, and the units sold of each
    demand = poisson.pmf(counts, most / 2)
    for b, wanted in np.ndindex(stocks, len(counts)):
        for_a = demand[wanted] * np.convolve(demand, binom.pmf(counts, max(wanted - b, 0), 0.5))
        for a in range(stocks):
            sales[a, b, : a + 1, min(wanted, b)] += np.append(for_a[:a], for_a[a:].sum())

    def step(state, orders):
        new_a, old_a, new_b, old_b = state
        for a in range(new_a + old_a + 1):
            for b in range(new_b + old_b + 1):
                left = orders[0], new_a - max(a - old_a, 0), orders[1], new_b - max(b - old_b, 0)
                yield sales[new_a + old_a, new_b + old_b, a, b], left, a + b - 0.5 * (orders[0] + orders[1])

    grid = bw.Grid(**dict.fromkeys(["new_a", "old_a", "new_b", "old_b"], most + 1))
    model = bw.from_function(grid, list(np.ndindex(most + 1, most + 1)), step)
    return bw.solve(model, bw.Average()).start_value


def hendrix_by_mdpax(most: int = 10) -> float:
    from mdpax.problems import HendrixTwoProductPerishable
    from mdpax.solvers import RelativeValueIteration

    demands = {"demand_poisson_mean_a": most / 2, "demand_poisson_mean_b": most / 2}
    problem = HendrixTwoProductPerishable(**demands, max_order_quantity_a=most, max_order_quantity_b=most)
    return float(RelativeValueIteration(problem, verbose=0).solve().info.gain)


def larger_hendrix() -> float:
    return hendrix(14)


def larger_hendrix_by_mdpax() -> float:
    return hendrix_by_mdpax(14)


def lost_sales() -> float:
    import bellwright as bw

    return bw.solve(bw.examples.lost_sales(5), bw.Average()).start_value


def lost_sales_by_dynaplex() -> float:
    from dynaplex import ExactSolver
    from dynaplex.models.lost_sales import DiscreteDist, LostSalesMDP

    return ExactSolver(LostSalesMDP(p=9.0, h=1.0, leadtime=5, demand_dist=DiscreteDist.poisson(5.0))).solve().cost


def income_process() -> tuple[np.ndarray, np.ndarray]:
    """Tauchen's 100 levels, as the cash at hand for each wealth and income, and the matrix of incomes."""
    from scipy.special import ndtr

    levels = np.linspace(-3, 3, 100) * 0.1 / np.sqrt(1 - 0.9**2)
    edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
    return 1.01 * WEALTH[:, None] + np.exp(levels), np.diff(ndtr((edges - 0.9 * levels[:, None]) / 0.1))


def savings() -> float:
    import bellwright as bw

    cash, moves = income_process()

    def affordable(state):
        return range(np.searchsorted(WEALTH, cash[state]))

    def step(state, saved):
        yield 1.0, (saved, state[1]), -1 / (cash[state] - WEALTH[saved])

    model = bw.from_function(bw.Grid(wealth=len(WEALTH), income=100), affordable, step, exogenous={"income": moves})
    return bw.solve(model, bw.Discounted(PATIENCE)).value((0, 0))


def savings_by_jax() -> float:
    """Howard's policy iteration with BiCGStab, and the income's expectation as one matrix product."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    cash, moves, wealth = map(jnp.asarray, (*income_process(), WEALTH))

    @jax.jit
    def greedy(values, cash):
        spent = cash[:, :, None] - wealth
        return jnp.argmax(jnp.where(spent > 0, -1 / spent, -jnp.inf) + PATIENCE * (moves @ values.T), axis=2)

    @jax.jit
    def evaluated(saved, guess, cash):
        def less_future(values):
            return values - PATIENCE * jnp.take_along_axis(values @ moves.T, saved, axis=0)

        return jax.scipy.sparse.linalg.bicgstab(less_future, -1 / (cash - wealth[saved]), guess, tol=1e-8)[0]

    values, saved, before = jnp.zeros_like(cash), jnp.zeros(cash.shape, int), None
    while before is None or (saved != before).any():
        values = evaluated(saved, values, cash)
        before, saved = saved, greedy(values, cash)
    return float(values[0, 0])


RACES = {
    "de_moor": (de_moor, de_moor_by_mdpax),
    "hendrix": (hendrix, hendrix_by_mdpax),
    "larger_hendrix": (larger_hendrix, larger_hendrix_by_mdpax),
    "lost_sales": (lost_sales, lost_sales_by_dynaplex),
    "savings": (savings, savings_by_jax),
}


def timed(python: str, job: Callable[[], float]) -> float:
    """Show what a process takes for this job, and return its seconds, or NaN if it fails."""
    started = time.perf_counter()
    with subprocess.Popen([python, __file__, "--job", job.__name__], stdout=subprocess.PIPE, text=True) as process:
        answer, (_, status, usage) = process.stdout.read().split()[-1:], os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    took = f"{seconds:6.1f} s, {usage.ru_utime + usage.ru_stime:6.1f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB:"
    print(f"{job.__name__:24}", *(["not measured"] if status else [took, *answer]), flush=True)
    return np.nan if status else seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RACES))
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(f"{globals()[options.job]():.7g}")
        sys.exit()
    for ours, theirs in map(RACES.get, options.names):
        own = timed(sys.executable, ours)
        print(f"{'':24} {timed(options.peer_python, theirs) / own:6.1f}x")
