"""The methods for a stopping problem. They only propose values, and `proof` checks them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellwright.graph.quotient import SINK
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import Factors, PolicyEliminator
from bellwright.linear.solver import ChainSolver
from bellwright.operators import Backup, Bellman
from bellwright.operators.cpu.gauss_seidel import topological_gauss_seidel
from bellwright.operators.devices import OperatorFactory
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods import Start, Techniques
from bellwright.solvers.undiscounted.equation import Equation

SWEEPING = ("value_iteration", "modified_policy_iteration", "gauss_seidel", "iteration")
METHODS = ("auto", "policy_iteration", "direct", *SWEEPING)
SETTLED = 1e-11  # the change, as a share of each value, at which a proof of six digits usually succeeds
FLOOR = 8 * UNIT_ROUNDOFF  # no residual need be smaller
HEAVY_STATE = 32  # entries: from here on, sweeps of one policy on all cores beat sweeps of all pairs in place
STALLED_ROUNDS = 5  # in which the former have to halve the residual


@dataclass
class Search:
    """Remembers, over equations that differ only in their rewards, what worked and the last factors."""

    graph: Graph
    operator: OperatorFactory
    techniques: Techniques
    settled: float  # the change, as a share of each value, at which the first ordered sweeps stop
    is_slow: bool = False  # whether sweeps have been given up
    factors: Factors | None = None
    _factored: Index | None = None

    @cached_property
    def _eliminator(self) -> PolicyEliminator:
        return PolicyEliminator(self.graph.dynamics, np.arange(self.graph.dynamics.n_states) == SINK)

    def bellman(self, equation: Equation) -> Bellman:
        return self.operator(equation.dynamics, equation.rewards, 1.0)

    def named(
        self, name: str, bellman: Bellman, equation: Equation, values: Vector | None, choice: Index | None
    ) -> Proposals:
        if name == "auto":
            return self.automatic(bellman, equation, values, choice)
        if name in SWEEPING:
            return methods.named(name)(bellman, self._start(bellman, values, choice))
        return self.policy_iteration(bellman, equation, values, choice)

    def automatic(
        self,
        bellman: Bellman,
        equation: Equation,
        values: Vector | None,
        choice: Index | None,
        allowed: Vector | None = None,
    ) -> Proposals:
        """Sweeps while they are quick, and then policy iteration. `allowed` is a residual that would be good enough."""
        dynamics = equation.dynamics
        if not bellman.explicit:
            yield from methods.auto(bellman, self._start(bellman, values, choice))
            return
        if dynamics.shared_row is not None or bellman.entries > HEAVY_STATE * dynamics.n_states:
            # That gives tiny values no digits of their own, and may be slow to notice that a cycle is costly.
            image = (yield from while_quick(bellman, self._start(bellman, values, choice), STALLED_ROUNDS)).image
            values, choice = image - float(image[SINK]), None
        for share in (self.settled, FLOOR) if allowed is None else (FLOOR,):
            if self.is_slow or dynamics.shared_row is not None:
                break
            self.techniques.add("ordered sweeps")
            values, is_settled = topological_gauss_seidel(dynamics, equation.rewards, values, share, allowed)
            self.is_slow, choice = not is_settled, None
            if is_settled:
                yield Proposal(bellman.backup(values))
        yield from self.policy_iteration(bellman, equation, values, choice)

    def policy_iteration(
        self, bellman: Bellman, equation: Equation, values: Vector | None, choice: Index | None
    ) -> Proposals:
        """Over the policies that end, as the others have no finite values."""
        space, seen = bellman.space, set()
        if choice is None:
            choice = equation.advantages(np.zeros(space.size) if values is None else values).choice
        while (key := hash((choice := self.ending(choice)).tobytes())) not in seen:
            seen.add(key)
            if (factors := self.factorize(choice)) is None:
                # From the values of a policy that ends, the greedy ones end too.
                chain, evaluator = bellman.fix(space.put(choice)), ChainSolver(self.techniques)
                start = space.zeros() if values is None else space.put(values)
                goal = SETTLED * float(np.abs(equation.rewards[choice]).max())
                start = evaluator.solve(chain, start, goal).image
                yield from methods.auto(bellman, Start(start, None, self.techniques))
                return
            values = factors.solve(equation.rewards[choice])
            yield Proposal(bellman.backup(space.put(values)), space.put(choice))
            gain, _, size, best, _ = equation.advantages(values)
            # Keep the incumbent unless it is beaten by more than the noise in its values.
            noise = 2 * np.abs(gain[choice]) + FLOOR * (size[choice] + size[best])
            choice = np.where(gain[best] > noise, best, choice)

    def ending(self, choice: Index) -> Index:
        """The same policy, but heading for the sink wherever it would never get there."""
        dynamics = self.graph.dynamics
        if dynamics.n_pairs == dynamics.n_states or self._is_factored(choice):
            return choice
        taken = self.graph.pairs_among(choice)
        ends = self.graph.reaching(np.arange(dynamics.n_states) == SINK, taken).states
        if ends.all():
            return choice
        return np.where(ends, choice, self.graph.attractor_policy(self.graph.reaching(ends), np.ones_like(taken)))

    def factorize(self, choice: Index) -> Factors | None:
        """The factors of a policy that ends, unless they would fill in."""
        if not self._is_factored(choice):
            self.factors, self._factored = None, choice  # two at once could exhaust the memory
            self.factors = self._eliminator.eliminate(choice, may_leak=True)
        if self.factors is not None:
            self.techniques.add("elimination")
        return self.factors

    def _is_factored(self, choice: Index) -> bool:
        return self._factored is not None and np.array_equal(choice, self._factored)

    def _start(self, bellman: Bellman, values: Vector | None, choice: Index | None) -> Start:
        put = bellman.space.put
        return Start(None if values is None else put(values), None if choice is None else put(choice), self.techniques)


def while_quick(bellman: Bellman, start: Start, patience: int) -> Generator[Proposal, float, Backup]:
    """The discounted `auto`, until it has met the goal or has not halved the residual in this many rounds."""
    proposals, milestone, idle = methods.auto(bellman, start), np.inf, 0
    proposal = next(proposals)
    while True:
        backup, goal = proposal.backup, (yield proposal)
        span = backup.residual.span
        milestone, idle = (span, 0) if span < milestone / 2 else (milestone, idle + 1)
        if idle >= patience or span <= max(goal, 4 * bellman.rounding.of(backup)):
            return backup
        proposal = proposals.send(goal)
