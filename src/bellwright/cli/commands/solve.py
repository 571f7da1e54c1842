"""`bellwright solve`."""

from functools import partial

import bellwright as bw
from bellwright.cli.cluster_options import ClusterOptions
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solutions import deliver_solution
from bellwright.cli.solver_options import SolverOptions, Temperature
from bellwright.cli.trace import Trace
from bellwright.cli.variant_options import BudgetOptions, UncertaintyOptions, variant_of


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
) -> None:
    """Find the best policy and its values, with proven bounds."""
    variant = variant_of(cluster, uncertainty, budgets, temperature=temperature)
    if trace and (variant or cluster.mpi):
        raise bw.ModelError("--trace does not work with --mpi, budgets or uncertain probabilities.")
    plain = partial(bw.solve, temperature=temperature)
    prepared = cluster.prepare(variant.solve if variant else plain, source, lambda model: (objective.of(model),))
    deliver_solution(
        partial(prepared, trace=True) if trace else prepared, solver, result, variant.addendum if variant else None
    )
