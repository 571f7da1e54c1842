"""`bellwright solve`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.cluster_options import ClusterOptions
from bellwright.cli.destination import check_extension
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.options import option
from bellwright.cli.result_options import RESULT_FILES, ResultOptions
from bellwright.cli.solutions import deliver_solution
from bellwright.cli.solver_options import SolverOptions, Temperature
from bellwright.cli.trace import Trace
from bellwright.cli.variant_options import BudgetOptions, UncertaintyOptions, variant_of

PolicyOut = Annotated[Path | None, option("Output", "FILE", "Save the policy alone, with every step of a horizon.")]


def solve(
    objective: ObjectiveOptions,
    result: ResultOptions,
    source: ModelOptions,
    solver: SolverOptions,
    uncertainty: UncertaintyOptions,
    budgets: BudgetOptions,
    cluster: ClusterOptions,
    temperature: Temperature = 0.0,
    trace: Trace = False,
    policy_out: PolicyOut = None,
) -> None:
    """Find the best policy and its values, with proven bounds."""
    check_extension(policy_out, RESULT_FILES)
    variant = variant_of(cluster, uncertainty, budgets, temperature=temperature)
    if trace and (variant or cluster.mpi):
        raise bw.ModelError("--trace does not work with --mpi, budgets or uncertain probabilities.")

    def arguments(model: "bw.Model") -> tuple[Any, ...]:
        budgets.check_size(model, source.start)
        return (objective.of(model),)

    plain = partial(bw.solve, temperature=temperature)
    prepared = cluster.prepare(variant.solve if variant else plain, source, arguments)
    solution = deliver_solution(
        partial(prepared, trace=True) if trace else prepared, solver, result, variant.addendum if variant else None
    )
    if policy_out is not None:
        bw.write_policy(solution.policy, policy_out)
        output.wrote(policy_out)
