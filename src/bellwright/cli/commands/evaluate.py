"""`bellwright evaluate`."""

from functools import partial

import bellwright as bw
from bellwright.cli.cluster_options import ClusterOptions
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.policies import PolicyName, required_policy
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solutions import deliver_solution
from bellwright.cli.solver_options import SolverOptions, Temperature
from bellwright.cli.variant_options import UncertaintyOptions, variant_of


def evaluate(
    *,
    policy: PolicyName = None,
    objective: ObjectiveOptions,
    result: ResultOptions,
    source: ModelOptions,
    solver: SolverOptions,
    uncertainty: UncertaintyOptions,
    cluster: ClusterOptions,
    temperature: Temperature = 0.0,
) -> None:
    """Find the values of a given policy, or of a model without choices."""
    variant = variant_of(cluster, uncertainty, temperature=temperature)
    prepared = cluster.prepare(
        variant.solve if variant else partial(bw.evaluate, temperature=temperature),
        source,
        lambda model: (objective.of(model), required_policy(policy, model)),
    )
    deliver_solution(prepared, solver, result, variant.addendum if variant else None, is_given=True)
