"""What the objectives see of a model whose rows are not written out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from bellwright.certify import EXACT, Equation, InputError
from bellwright.model import Model, Objective, Policy
from bellwright.model.rewards import checked_weights
from bellwright.operators import Operator
from bellwright.operators.devices import operator_for
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.solvers import methods
from bellwright.solvers.process import Process, StoredProcess, process_of
from bellwright.solvers.ranks import ALONE, Collective, Ranks
from bellwright.sources.function.implicit.model import CalledFactors, ImplicitModel, Stored, StoredFactors, restricted
from bellwright.sources.function.implicit.operator import Earning, UnstoredOperator, bellman_of
from bellwright.sources.function.implicit.pairs import Selection
from bellwright.sources.function.implicit.table import Table


@dataclass(eq=False)
class ImplicitProcess(Process):
    """For a solve by a method that needs no more than an operator."""

    model: ImplicitModel
    objective: Objective
    ranks: Ranks = ALONE
    limits: Limits = UNLIMITED
    error: InputError = EXACT
    written_out: Callable[[], StoredProcess] | None = None  # if it is the chain of a policy

    def equation(self, discount: float, step: int = 0) -> Equation:
        factors = self.model.factors
        operator: Operator
        if isinstance(factors, CalledFactors):
            best = partial(best_of_crew, self.ranks.crew, factors.table) if self.ranks.crew else None
            operator = UnstoredOperator(factors, self._earning(), discount, self.limits, best)
        else:
            stored = factors.endogenous()
            operator = bellman_of(factors, stored, self._rewards(stored), discount, is_whole=True)
        return Equation(operator, self.error, lambda: self.model.terminal)

    def under(self, policy: Policy) -> Process:
        model, factors = self.model, self.model.factors
        policy = Policy.of(model, policy)
        pairs = policy.support()[0]
        stored = factors.rows(pairs, model.first_pair_among(pairs))

        def chain_of(stored: Stored) -> StoredProcess:
            part = model.part(stored, pairs)
            return self._stored(part).under(restricted(policy, part, pairs))

        chain = chain_of(stored)
        if not factors.exogenous:
            return chain
        factored = ImplicitModel.of(StoredFactors(chain.model, factors.exogenous))
        return replace(self, model=factored, error=chain.error, written_out=lambda: chain_of(factors.product(stored)))

    def stored(self, needed_by: object) -> StoredProcess:
        return self._stored(self.model) if self.written_out is None else self.written_out()

    def _stored(self, model: Model) -> StoredProcess:
        return StoredProcess(model, self.objective, self.objective.sign(self.model), operator_for("cpu"), self.ranks)

    def _rewards(self, stored: Stored) -> Vector:
        """To maximise, for each pair of these rows of the model."""
        part = replace(self.model.factors.outline, dynamics=stored[0], rewards=stored[1])
        rewards = self.objective.reward_in(part).per_pair
        return rewards if self.objective.sign(self.model) > 0 else frozen(0.0 - rewards)

    def _earning(self) -> Earning:
        sign, which = self.objective.sign(self.model), getattr(self.objective, "reward", {})
        if which == 1:
            return Earning({}, sign, self._rewards)
        weights = checked_weights(which) if isinstance(which, Mapping) else {self.model.reward_name(which): 1.0}
        return Earning({name: sign * weight for name, weight in weights.items()}, 0.0, self._rewards)


@dataclass(eq=False)
class WrittenOutProcess(StoredProcess):
    """Whatever is not a plain solve gets stored rows, which are written out when it reads them."""

    model: ImplicitModel

    def suited_to(self, method: str, limits: Limits) -> Process:
        return self if method in methods.NEED_ROWS else ImplicitProcess(self.model, self.objective, self.ranks, limits)

    def serve(self, crew: Collective) -> None:
        while job := crew.share(None)[0]:
            assert self.model.factors.table is not None
            crew.gather(self.model.factors.table.best(crew.scatter(None), *job))


def best_of_crew(
    crew: Collective, table: Table, selection: Selection, weights: dict[str, float], ahead: Vector, limits: Limits
) -> tuple[Vector, Index, Vector]:
    """`table.best`, with an equal share of the calls for each rank. Limits wait, or the others would be left behind."""
    ranks, work = len(crew.share((weights, ahead))), np.append(0, table.work_up_to(selection))
    cuts = [0, *work.searchsorted(work[-1] * np.arange(1, ranks) / ranks).tolist(), len(selection.states)]
    own = crew.scatter([selection.at(slice(*part)) for part in pairwise(cuts)])
    best, places, second = map(np.concatenate, zip(*crew.gather(table.best(own, weights, ahead)), strict=True))
    return best, places, second


@process_of.register(ImplicitModel)
def _process(model: ImplicitModel, objective: Objective, device: str = "cpu", ranks: Ranks = ALONE) -> Process:
    kind = WrittenOutProcess if device == "cpu" else StoredProcess
    return kind(model, objective, objective.sign(model), operator_for(device), ranks)
