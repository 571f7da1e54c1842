"""What the search for prices may know of a problem with budgets, whatever its objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bellwright.certify import Interval
from bellwright.display.digits import proven
from bellwright.display.text import counted
from bellwright.model import Dynamics, Model, Objective, Policy
from bellwright.model.start import start_weights
from bellwright.runtime.arrays import Vector, frozen, positions
from bellwright.solvers.constrained.result import Budget, InfeasibleError
from bellwright.solvers.driver import Run
from bellwright.solvers.solution import Solution

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SAMPLED_PAIRS = 10_000  # enough to tell the scale of a reward
NAMED_BUDGETS = 5  # in a message: each takes a solve


class Constraint(NamedTuple):
    """A budget for a total, or for one step."""

    budget: Budget
    step: int | None = None
    size: float = 1.0  # how many units share it

    def __str__(self) -> str:
        return str(self.budget) if self.step is None else f"{self.budget} in step {self.step}"


class Hint(NamedTuple):
    """Where the search may well end."""

    weights: Vector  # of the objective, which is 0 if the budgets seem out of reach, and then the prices
    occupancy: Vector
    value: float


class Program(NamedTuple):
    """The linear program: an occupancy `x >= 0` has `flow @ x == inflow`, and its totals are `totals @ x`."""

    flow: csr_array
    inflow: Vector
    totals: csr_array


class Pricing(ABC):
    """Signed so that more is better: total 0 is to be maximised, and each other one must reach its entry of `needs`.

    A policy's occupancy is how often it takes each pair. Totals are linear in it, and so is a mixture of policies.
    """

    def __init__(self, model: Model, objective: Objective, constraints: Sequence[Constraint], run: Run) -> None:
        self.model, self.objective, self.constraints, self.run = model, objective, constraints, run
        budgets = [one.budget for one in constraints]
        self.signs = np.array([objective.sign(model), *(-1.0 if one.is_ceiling else 1.0 for one in budgets)])
        self.start = start_weights(model)
        self.needs = self.signs[1:] * [one.budget.limit / one.size for one in constraints]

    @abstractmethod
    def best(self, weights: Vector, tol: float | None) -> Solution:
        """The solution for this weighted sum of the totals, with its rewards rounded upwards."""

    @abstractmethod
    def occupancy(self, policy: Policy) -> Vector: ...

    @abstractmethod
    def policy_with(self, occupancy: Vector, elsewhere: Policy) -> Policy:
        """The policy that has this occupancy. Where it never is, it acts like the other one."""

    @abstractmethod
    def totals(self, policy: Policy) -> Vector:
        """To about ten digits."""

    def rough_totals(self, priced: Solution, weights: Vector, tols: Vector | None) -> Vector:
        """Those of the policy that `best` has just found. Each may fall short by its own tolerance."""
        return self.totals(priced.policy)

    @abstractmethod
    def program(self) -> Program: ...

    @property
    @abstractmethod
    def has_small_program(self) -> bool:
        """Whether solving that is quicker than anything else, with many budgets."""

    @property
    def program_entries(self) -> int:
        return self.model.dynamics.n_transitions

    @property
    def smallest_reward(self) -> float:
        """The size of the objective's smallest reward that is not 0, or else 1."""
        sizes = np.abs(self.objective.reward_in(self.model).per_pair)
        return float(sizes[sizes > 0].min()) if sizes.any() else 1.0

    def spending_by_step(self, policy: Policy) -> dict[str, Interval]:
        """Proven bounds on what each step spends of each budgeted reward, if there is a number of steps."""
        return {}

    def exchange_rates(self) -> Vector:
        """Prices at which each budget weighs about as much as the objective: a first try that often meets them."""
        own = _variation(self.objective.reward_in(self.model).per_pair)
        others = np.array([_variation(self.model.reward(one.budget.name).per_pair) for one in self.constraints])
        rates: Vector = np.divide(own, others, out=np.zeros(len(others)), where=others > 0)
        return rates

    def infeasible(self, prices: Vector) -> InfeasibleError:
        """The error for budgets that cannot be met, of which those with a price are to blame."""
        alone, jointly, blamed = [], [], positions(prices > 0)
        for i in sorted(np.argsort(-prices, kind="stable")[:NAMED_BUDGETS].tolist()):
            constraint, weights = self.constraints[i], np.zeros(len(self.signs))
            weights[1 + i] = 1
            lower, upper = self.best(weights, None).start_bounds
            reach = proven(*sorted(constraint.size * self.signs[1 + i] * bound + 0.0 for bound in (lower, upper)))
            best = f"the {'least' if constraint.budget.is_ceiling else 'most'} that any policy reaches is {reach}"
            if upper < self.needs[i] or blamed.tolist() == [i]:
                alone.append(f"no policy keeps {constraint}: {best}. Relax that budget.")
            elif prices[i] > 0:
                jointly.append(f"{constraint} ({best})")
        if len(blamed) > len(jointly):
            jointly.append(counted(len(blamed) - len(jointly), "other"))
        together = f"no policy meets these budgets together: {' and '.join(jointly)}. Relax one of them."
        return InfeasibleError(" Also, ".join(alone) or together)


def policy_taking(model: Model, counts: Vector, elsewhere: Policy, negligible: float = 0.0) -> Policy:
    """The policy that takes each state's pairs in proportion to these counts, but for a `negligible` share."""
    first_pair, pair_state = model.dynamics.first_pair[:-1], model.dynamics.pair_state
    counts = np.where(counts > negligible * np.add.reduceat(counts, first_pair)[pair_state], counts, 0.0)
    totals = np.add.reduceat(counts, first_pair)
    is_unvisited = totals == 0
    counts[elsewhere.choice[is_unvisited]] = totals[is_unvisited] = 1
    return Policy.from_weights(model, frozen(counts / totals[pair_state]))


def spread_over_pairs(policy: Policy, per_state: Vector) -> Vector:
    """Split each state's number among its pairs, as the policy does."""
    if policy.weights is not None:
        return policy.weights * per_state[policy.model.dynamics.pair_state]
    per_pair = np.zeros(policy.model.n_pairs)
    per_pair[policy.choice] = per_state
    return per_pair


def weighing(dynamics: Dynamics, weights: Vector) -> csr_array:
    """The matrix that adds up the pairs of each state, with these weights."""
    from scipy.sparse import csr_array

    return csr_array((weights, np.arange(len(weights)), dynamics.first_pair), (dynamics.n_states, len(weights)))


def leaving_and_arriving(dynamics: Dynamics) -> tuple[csr_array, csr_array]:
    """The matrices that take an occupancy to the mass that leaves each state, and to the mass that arrives there."""
    return weighing(dynamics, np.ones(dynamics.n_pairs)), dynamics.pair_rows().matrix(dynamics.n_states).T.tocsr()


def usual_size(rewards: Vector) -> float:
    """The median, so that a huge penalty does not push the other rewards out of sight."""
    sizes = np.abs(rewards[rewards != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _variation(rewards: Vector) -> float:
    return float(np.abs(np.diff(rewards[:SAMPLED_PAIRS])).sum())
