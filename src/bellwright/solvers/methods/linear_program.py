"""The linear program: the least `v` with `v >= r + discount * P v` for every pair."""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from bellwright.operators import Operator
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import LOOK_SECONDS, Limits
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.policy_iteration import policy_iteration
from bellwright.solvers.methods.start import Start, on_host

# HiGHS hears no signal and reports no progress. So beyond this many entries, where it may take seconds, it gets a
# process of its own that can be ended. Starting that takes about half a second.
LONG_PROGRAM = 30_000
WORKER = """
import pickle, sys
from scipy.optimize import linprog
result = linprog(**pickle.load(sys.stdin.buffer))
sys.stdout.buffer.write(result.x.tobytes())
sys.exit(not result.success)
"""


def linear_program(operator: Operator, start: Start) -> Proposals:
    """Solve it with HiGHS. Its tolerances are looser than ours, so policy iteration finishes from its vertex."""
    from scipy.sparse import csr_array

    bellman = on_host(operator, "linear_program")
    dynamics, myopic = bellman.dynamics, bellman.backup(bellman.space.zeros())
    yield Proposal(myopic)
    n_states, n_pairs = dynamics.n_states, dynamics.n_pairs
    own_state = csr_array((np.ones(n_pairs), dynamics.pair_state, np.arange(n_pairs + 1)), (n_pairs, n_states))
    constraints = bellman.discount * dynamics.pair_rows().matrix(n_states) - own_state
    # The tolerances are absolute, so the rewards that matter are brought to about 1.
    scale = myopic.extent.magnitude or 1.0
    with np.errstate(over="ignore"):
        right = np.minimum(-bellman.rewards / scale, 4 / (1 - bellman.discount))
    vertex = _least_sum(constraints, right, start.limits)
    backup = myopic if vertex is None else bellman.backup(vertex * scale)
    yield Proposal(backup)
    start.techniques.add("HiGHS failed, so policy iteration" if vertex is None else "finished by policy iteration")
    yield from policy_iteration(bellman, start._replace(values=backup.values, choice=backup.choice))


def _least_sum(constraints: Any, right: Vector, limits: Limits) -> Vector | None:
    """The `x` with the least sum for which `constraints @ x <= right`, or None if HiGHS fails or time runs out."""
    program = {
        "c": np.ones(constraints.shape[1]),
        "A_ub": constraints,
        "b_ub": right,
        "bounds": (None, None),
        "method": "highs",
        "options": {"time_limit": limits.seconds_left()},
    }
    if constraints.nnz > LONG_PROGRAM and not getattr(sys, "frozen", False):
        with suppress(OSError):  # no process can be started
            return _in_own_process(program, limits)
    from scipy.optimize import linprog

    result = linprog(**program)
    return result.x if result.success else None


def _in_own_process(program: dict[str, Any], limits: Limits) -> Vector | None:
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
    from tempfile import TemporaryFile

    environment, size = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, program["c"].nbytes
    with TemporaryFile() as file:
        pickle.dump(program, file)
        file.seek(0)
        command = [sys.executable, "-P", "-c", WORKER]
        with Popen(command, stdin=file, stdout=PIPE, stderr=DEVNULL, env=environment) as worker:
            try:
                while limits.seconds_left():
                    with suppress(TimeoutExpired):
                        output, _ = worker.communicate(timeout=LOOK_SECONDS)
                        return None if worker.returncode else np.frombuffer(output[-size:])
            finally:
                worker.kill()
    return None
