"""`bellwright cost-effectiveness`."""

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.policies import PolicyNames, read_policies
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solver_options import SolverOptions
from bellwright.cli.strategy_options import EconomicOptions, OtherModels, PageOption, first_model, read_strategies


def cost_effectiveness(
    *,
    source: ModelOptions,
    others: OtherModels = None,
    policy: PolicyNames = None,
    economics: EconomicOptions,
    objective: ObjectiveOptions,
    result: ResultOptions,
    page: PageOption,
    solver: SolverOptions,
) -> None:
    """Set strategies' costs and effects side by side, with dominance and ICERs.

    The strategies are several files, the worksheets of a workbook, each --policy, or else the model's actions.
    """
    strategies = read_strategies(source, others, None if policy else economics)
    policies = read_policies(policy, first_model(strategies)) if policy else None
    keywords = economics.keywords(objective, first_model(strategies))
    with solver.running() as options:
        analysis = bw.cost_effectiveness(strategies, policies=policies, **keywords, **options)
    result.deliver(
        text=lambda _: output.sections(analysis.sections()),
        json=lambda: {"strategies": analysis.table(), "frontier": analysis.frontier},
        file=lambda out: output.save(analysis.table(), out),
    )
    page.write(analysis)
