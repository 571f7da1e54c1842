"""The smallest, the largest and the densest jobs, and the memory system: python benchmarks/extremes.py [PART ...]

The part `huge` needs 16 GB, and runs only when it is named. It needs Linux, and: pip install quantecon
"""

from __future__ import annotations

import ctypes
import sys

import numba
import numpy as np
from more_workloads import epidemic, servers
from quantecon.markov import DiscreteDP
from scipy import sparse
from timing import fastest, forget_peak, peak_memory
from workloads import Workload, dense, garnet

import bellwright as bw
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.threads import even_blocks, in_parallel


def build(w: Workload) -> bw.Model:
    return bw.from_pairs(w.transitions, w.rewards, w.state, w.action, copy=False)


def small() -> None:
    """A warm solve of ten states and three actions."""
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(10), (10, 3)), rng.random((10, 3))
    model, peer = bw.from_arrays(P, R), DiscreteDP(R, P, 0.95)
    ours = fastest(lambda: bw.solve(model, bw.Discounted(0.95)), 3000, 60)[0]
    theirs = fastest(peer.solve, 3000, 60)[0]
    print(f"10 states: {ours * 1e6:.0f} us, QuantEcon {theirs * 1e6:.0f} us, {theirs / ours:.1f}x")


def ndarray() -> None:
    """From one dense array to the answer."""
    w = dense()
    P, R = w.transitions.toarray().reshape(1000, 20, 1000), w.rewards.reshape(1000, 20)
    theirs = fastest(lambda: DiscreteDP(R, P, w.discount).solve("mpi", epsilon=1e-6, k=5), 20, 60)[0]
    ours = fastest(lambda: bw.solve(bw.from_arrays(P, R), bw.Discounted(w.discount), tol=1e-6), 20, 60)[0]
    print(f"dense ndarray: {ours * 1e3:.1f} ms, QuantEcon {theirs * 1e3:.1f} ms, {theirs / ours:.2f}x")


@numba.njit(nogil=True)
def _read(start, stop, words):
    total = np.int32(0)
    for k in range(np.uint64(start), np.uint64(stop)):
        total = np.int32(total | words[k])
    return total


def bandwidth() -> None:
    """One full sweep against a plain read of the same arrays, both on all cores, and both beyond the cache."""
    for name, w in (("81 successors", epidemic(4)), ("5 successors", servers(25))):
        dynamics = build(w).dynamics
        values = np.random.default_rng(0).random(dynamics.n_states)
        arrays = [array.view(np.int32) for array in (*dynamics.rows, dynamics.first_pair, w.rewards, values)]
        bellman = CpuBellman(dynamics, w.rewards, w.discount)
        bellman._elimination = None  # every row is to be read

        def read(arrays: list[np.ndarray] = arrays) -> None:
            for array in arrays:
                in_parallel(_read, even_blocks(len(array)), array)

        times = [(fastest(read, 1)[0], fastest(lambda: bellman.backup(values), 1)[0]) for _ in range(15)]  # noqa: B023
        reading, sweeping = np.min(times, 0)
        size = sum(array.nbytes for array in arrays) / 1e9
        print(f"{name}: sweep {size / sweeping:.0f} GB/s, read {size / reading:.0f} GB/s, {reading / sweeping:.0%}")


def memory() -> None:
    """What a solve with copy=False adds to the arrays that it is given."""
    bw.solve(build(garnet(0.05)), bw.Discounted(0.99))
    w = garnet()
    size = sum(array.nbytes for array in (w.transitions.data, w.transitions.indices, w.transitions.indptr, w.rewards))
    ctypes.CDLL(None).malloc_trim(0)  # or the solve could reuse freed memory unseen
    held = forget_peak()
    bw.solve(build(w), bw.Discounted(w.discount), tol=1e-6)
    extra = peak_memory() - held
    print(f"garnet: {extra / 1e6:.0f} MB beyond a model of {size / 1e6:.0f} MB, {extra / size:.0%}")


def published_family(n_states: int) -> Workload:
    """The family of mdpsolver's paper, 5 actions and 20 random successors, made in place to fit the memory."""
    rng, n_pairs = np.random.default_rng(0), 5 * n_states
    successors = rng.integers(n_states, size=20 * n_pairs, dtype=np.int32)
    probabilities = rng.random((n_pairs, 20))
    for chunk in np.array_split(probabilities, 1000):
        chunk /= chunk.sum(1, keepdims=True)
    offsets = np.arange(0, 20 * n_pairs + 1, 20, dtype=np.int32)
    rows = sparse.csr_matrix((probabilities.ravel(), successors, offsets), (n_pairs, n_states))
    return Workload(rows, rng.random(n_pairs), *np.divmod(np.arange(n_pairs), 5), 0.9)


def huge() -> None:
    def report(w: Workload) -> None:
        forget_peak()
        seconds, solution = fastest(lambda: bw.solve(build(w), bw.Discounted(0.9), tol=1e-3), 3, 10)
        print(
            f"{w.transitions.nnz:.0e} entries: {seconds:.3f} s, {seconds / w.transitions.nnz * 1e9:.1f} ns an entry, "
            f"{solution.rounds} rounds, peak {peak_memory() / 1e9:.1f} GB with the model"
        )

    for n_states in (100_000, 1_000_000, 10_000_000):
        report(published_family(n_states))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, small, ndarray, bandwidth, huge)}
    for name in sys.argv[1:] or list(parts)[:-1]:
        parts[name]()
