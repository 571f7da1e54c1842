"""Race the peers from the same arrays to values within 1e-6: python benchmarks/discounted.py [FAMILY ...]

Everyone is timed warm. Bellwright runs at its defaults, and its time includes validating the model and proving the
bounds. QuantEcon runs at the setting found fastest for each family, or else at the best of four. The
families of banded_workloads.py and held_out.py run when they are named. It needs: pip install quantecon
With --all-peers, mdpsolver and pymdptoolbox run too, at their defaults and with their input already converted.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from banded_workloads import BANDED, BANDED_HELD_OUT
from held_out import HELD_OUT
from more_workloads import MORE_FAMILIES, shuffled
from quantecon.markov import DiscreteDP
from timing import fastest
from workloads import FAMILIES, Workload, garnet

import bellwright as bw

TOL = 1e-6
PEER_MEMORY = 8 * 2**30
# Sweeps a round of modified policy iteration, or None for exact policy iteration. --tune finds them again.
SWEEPS = {"garnet": 5, "dense": 5, "maze": 150, "queues": None, "inventory": None, "savings": 60, "forest": 20}
SWEEPS |= {
    "admission": None,
    "stages": 200,
    "clusters": 200,
    "routes": 60,
    "lake": 60,
    "servers": 200,
    "epidemic": None,
}


def ours(w: Workload) -> bw.Solution:
    model = bw.from_pairs(w.transitions, w.rewards, w.state, w.action, copy=False)
    return bw.solve(model, bw.Discounted(w.discount), tol=TOL)


def quantecon(w: Workload, sweeps: int | None) -> np.ndarray:
    model = DiscreteDP(w.rewards, w.transitions, w.discount, w.state, w.action)
    return model.solve("mpi" if sweeps else "pi", epsilon=TOL, max_iter=10**6, k=sweeps).v


def mdpsolver(w: Workload) -> Callable[[], np.ndarray]:
    import mdpsolver

    rows, ends = w.transitions, np.flatnonzero(np.diff(w.state, append=-1)) + 1
    states = list(zip([0, *ends], ends, strict=False))

    def nested(entries: np.ndarray) -> list[list[list[float]]]:
        per_pair = [row.tolist() for row in np.split(entries, rows.indptr[1:-1])]
        return [per_pair[start:stop] for start, stop in states]

    model, rewards = mdpsolver.model(), [w.rewards[start:stop].tolist() for start, stop in states]
    model.mdp(w.discount, rewards, tranMatProbs=nested(rows.data), tranMatColumns=nested(rows.indices))
    return lambda: model.solve(tolerance=TOL) or np.array(model.getValueVector())


def pymdptoolbox(w: Workload) -> Callable[[], np.ndarray]:
    from mdptoolbox.mdp import PolicyIterationModified

    # It needs every action in every state, so a state's last action stands in for those that it lacks.
    first, counts = np.flatnonzero(np.diff(w.state, prepend=-1)), np.bincount(w.state)
    pairs = [first + np.minimum(action, counts - 1) for action in range(counts.max())]
    matrices, rewards = [w.transitions[taken] for taken in pairs], np.stack([w.rewards[taken] for taken in pairs], 1)

    def solve() -> np.ndarray:
        solver = PolicyIterationModified(matrices, rewards, w.discount, epsilon=TOL)
        solver.run()
        return np.array(solver.V)

    return solve


def guarded(prepare: Callable[[], Callable[[], np.ndarray]], truth: np.ndarray, limit: float) -> str:
    """The seconds that a peer takes in a process of its own, or what went wrong there."""

    def run() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))
        try:
            solve = prepare()
            sender.send("")
            seconds, values = fastest(solve, runs=1)
            miss = np.abs(values - truth).max()
            sender.send(f"{seconds:.3f}" + (f" (off by {miss:.0e})" if miss > 10 * TOL else ""))
        except Exception as error:
            sender.send("out of memory" if isinstance(error, MemoryError) else type(error).__name__)

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    (process := context.Process(target=run)).start()
    sender.close()
    try:
        return receiver.recv() or (receiver.recv() if receiver.poll(limit) else f"> {limit:g}")
    except EOFError:
        return "crashed"
    finally:
        process.kill()


def race(name: str, w: Workload, options: argparse.Namespace) -> float:
    ours(w)
    is_tuned = name in SWEEPS and not options.discount
    settings = {SWEEPS[name]} if is_tuned else {SWEEPS.get(name), 5, 20, 60}
    if name == "auctions":
        settings.remove(None)  # exact policy iteration takes minutes there
    for sweeps in settings:
        quantecon(garnet(0.001), sweeps)
    runs = [fastest(partial(quantecon, w, sweeps)) for sweeps in settings]
    their_time, reference = min(runs, key=lambda run: run[0])
    our_time, solution = fastest(partial(ours, w))
    assert np.abs(solution.values - reference).max() <= 1.1 * TOL, f"{name}: values differ from the peer's"
    assert solution.gap <= TOL, f"{name}: bounds are wider than asked"
    cells = [name, f"{w.transitions.nnz:,}", f"{our_time:.4f}", f"{their_time:.3f}", f"{their_time / our_time:.1f}x"]
    others = [partial(peer, w) for peer in (mdpsolver, pymdptoolbox) if options.all_peers]
    others += [partial(partial, quantecon, w, sweeps) for sweeps in (5, 20, 60, 200, 1000, None) if options.tune]
    cells += [guarded(other, solution.values, options.limit) for other in others]
    print("|", " | ".join(cells), "|", flush=True)
    return their_time / our_time


if __name__ == "__main__":
    families = FAMILIES | MORE_FAMILIES | BANDED | HELD_OUT | BANDED_HELD_OUT
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(SWEEPS))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--discount", type=float, help="for every family; QuantEcon gets the best of four settings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shuffle", action="store_true", help="number the states at random")
    parser.add_argument("--all-peers", action="store_true", help="pip install mdpsolver pymdptoolbox")
    parser.add_argument("--tune", action="store_true", help="time QuantEcon at 5, 20, 60, 200, 1000 sweeps and exact")
    parser.add_argument("--limit", type=float, default=20, help="seconds after which those further runs are ended")
    options = parser.parse_args()
    print(
        "| family | entries | Bellwright, s | QuantEcon, s | ratio |", "mdpsolver | pymdptoolbox |" * options.all_peers
    )
    ratios = {}
    for name in options.families:
        workload = families[name](options.scale, options.seed)
        workload = replace(workload, discount=options.discount or workload.discount)
        ratios[name] = race(name, shuffled(workload, options.seed) if options.shuffle else workload, options)
    print(f"geometric mean {statistics.geometric_mean(ratios.values()):.1f}x, least {min(ratios.values()):.1f}x")
