"""The linear program: the least `v` with `v >= r + discount * P v` for every pair."""

from __future__ import annotations

import numpy as np

from bellwright.operators import Operator
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.policy_iteration import policy_iteration
from bellwright.solvers.methods.start import Start, on_host


def linear_program(operator: Operator, start: Start) -> Proposals:
    """Solve it with HiGHS. Its tolerances are looser than ours, so policy iteration finishes from its vertex."""
    from scipy.sparse import csr_array

    from bellwright.linear.highs import solve_program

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
    result = solve_program(start.limits, c=np.ones(n_states), A_ub=constraints, b_ub=right, bounds=(None, None))
    is_solved = result is not None and result.success
    backup = bellman.backup(result.x * scale) if is_solved else myopic
    yield Proposal(backup)
    start.techniques.add("finished by policy iteration" if is_solved else "HiGHS failed, so policy iteration")
    yield from policy_iteration(bellman, start._replace(values=backup.values, choice=backup.choice))
