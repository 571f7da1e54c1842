"""The methods for undiscounted equations. They propose values, margins, biases and policies, and none is trusted."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellwright.certify import EXACT, Certificate, Equation, Verdict
from bellwright.certify.gain import ClosedSets
from bellwright.certify.residuals import Residuals
from bellwright.certify.tolerance import LARGEST_VALUE, RELATIVE_WIDTH
from bellwright.graph.components import Components, strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.quotient import SINK
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import Factors, PolicyEliminator
from bellwright.linear.policy_iteration import keep_ties, never_twice, policy_iteration
from bellwright.linear.solver import ChainSolver
from bellwright.linear.stagnation import Stagnation
from bellwright.operators import Backup, Bellman
from bellwright.operators.cpu.gauss_seidel import topological_gauss_seidel
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.limits import Limits
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods import Start
from bellwright.solvers.problem import Problem
from bellwright.solvers.undiscounted.reduction import SAMPLED_PAIRS, Reduction, ShortestPath

SWEEPING = ("value_iteration", "modified_policy_iteration", "gauss_seidel", "iteration")
METHODS = ("auto", "policy_iteration", "direct", *SWEEPING)  # for a shortest path
CONVERGED = 1e-11  # the change, as a share of each value, at which a proof of six digits usually succeeds
FLOOR = 8 * UNIT_ROUNDOFF  # no residual need be smaller
VANISHING = 1e-280  # a value this close to underflow needs no digits of its own
HEAVY_STATE = 32  # entries: from here on, sweeps of one policy on all cores beat sweeps of all pairs in place
HEAVY_ROUNDS = 5  # in which the former have to halve the residual
MARGIN_ROUNDS = 200  # the equation of a margin may have no solution if the values are poor, so its search must end
MARGIN_ROUNDING = 2.0**-44  # of its size: what a method may leave of the margin's own residual

# 1 - discount, in the search for a bias: a smaller one suits slower mixing, but costs each pass digits.
REGULARISATIONS = (2.0**-24, 2.0**-36, 2.0**-48)
CREEPING_ROUNDS = 8  # without halving the residual: then the best policy is being found one metastable set at a time
STALLED_ROUNDS = 20  # without halving the residual: then only exact evaluation is sure to make progress
SWEEPS_PER_ROUND = 8  # of relative value iteration, between two of its half steps
RUGGED_STATES = 20_000  # with fewer, no elimination is worth avoiding
HEADING_SWEEPS, SETTLED = 32, 0.9  # towards the best metastable set, and the share of the states that they must settle
METASTABLE = 0.01  # of the range of the residual: states this close to its top are where the best gain is to be had


@dataclass
class PathSearch:
    """The methods for a shortest path. Over equations with the same rows, it remembers what worked and the factors."""

    problem: Problem
    graph: Graph
    converged: float  # the change, as a share of each value, at which the first ordered sweeps stop
    are_sweeps_slow: bool = False
    factors: Factors | None = None
    _factored: Index | None = None

    def operator(self, equation: Equation) -> Bellman:
        """That of the equation, on the problem's device."""
        return self.problem.stored.operator(equation.dynamics, equation.rewards, 1.0)

    def named(
        self, name: str, equation: Equation, bellman: Bellman, values: Vector | None, choice: Index | None
    ) -> Proposals:
        if name == "auto":
            return self.auto(equation, bellman, values, choice)
        if name in SWEEPING:
            return methods.named(name)(bellman, self._start(bellman, values, choice))
        return self.over_proper_policies(equation, bellman, values, choice)

    def auto(
        self,
        equation: Equation,
        bellman: Bellman,
        values: Vector | None,
        choice: Index | None,
        allowed: Vector | None = None,
    ) -> Proposals:
        """Sweeps while they are quick, and then policy iteration. `allowed` is a residual that would be good enough."""
        dynamics, run = equation.dynamics, self.problem.run
        if not bellman.explicit:
            yield from methods.auto(bellman, self._start(bellman, values, choice))
            return
        if dynamics.shared_row is not None or bellman.entries > HEAVY_STATE * dynamics.n_states:
            # That gives tiny values no digits of their own, and may be slow to notice that a cycle is costly.
            image = (yield from _while_quick(bellman, self._start(bellman, values, choice), HEAVY_ROUNDS)).image
            values, choice = _from_sink(image), None
        for share in (self.converged, FLOOR) if allowed is None else (FLOOR,):
            if self.are_sweeps_slow or dynamics.shared_row is not None:
                break
            self.problem.techniques.add("ordered sweeps")
            values, is_done = topological_gauss_seidel(dynamics, equation.rewards, values, share, allowed, limits=run)
            self.are_sweeps_slow, choice = not is_done, None
            if is_done or run.stopped:
                yield Proposal(bellman.backup(values))
        yield from self.over_proper_policies(equation, bellman, values, choice)

    def over_proper_policies(
        self, equation: Equation, bellman: Bellman, values: Vector | None, choice: Index | None
    ) -> Proposals:
        """Policy iteration by elimination. An improper policy has no finite values."""
        put, values = bellman.space.put, np.zeros(bellman.space.size) if values is None else values

        def evaluate(choice: Index) -> Vector | None:
            factors = self.factorize(choice)
            return None if factors is None else factors.solve(equation.rewards[choice])

        def improve(choice: Index, values: Vector | None) -> Index | None:
            assert values is not None
            advantage, _, size, greedy, _ = equation.residuals(values)
            with np.errstate(over="ignore", invalid="ignore"):  # a state whose value overflows keeps its pair
                noise = 2 * np.abs(advantage[choice]) + FLOOR * (size[choice] + size[greedy])
            improved = keep_ties(choice, greedy, advantage[greedy], noise)
            return None if improved is None else self.proper(improved)

        first = self.proper(equation.residuals(values).choice if choice is None else choice)
        for policy, solved in policy_iteration(first, evaluate, never_twice(improve)):
            if solved is None:
                yield from self._without_elimination(equation, bellman, values, policy)
                return
            values = solved
            yield Proposal(bellman.backup(put(values)), put(policy))

    def proper(self, choice: Index) -> Index:
        """The same policy, but heading for the sink wherever it would never get there."""
        graph, dynamics = self.graph, self.graph.dynamics
        if dynamics.n_pairs == dynamics.n_states or self._is_factored(choice):
            return choice
        taken = graph.pairs_among(choice)
        ends = graph.reaching(np.arange(dynamics.n_states) == SINK, taken).states
        if ends.all():
            return choice
        return np.where(ends, choice, graph.attractor_policy(graph.reaching(ends), np.ones_like(taken)))

    def factorize(self, choice: Index) -> Factors | None:
        """The factors of a proper policy, unless they would fill in."""
        if not self._is_factored(choice):
            self.factors, self._factored = None, choice  # two at once could exhaust the memory
            self.factors = self._eliminator.eliminate(choice, may_kill=True)
        if self.factors is not None:
            self.problem.techniques.add("elimination")
        return self.factors

    @cached_property
    def _eliminator(self) -> PolicyEliminator:
        dynamics = self.graph.dynamics
        return PolicyEliminator(dynamics, np.arange(dynamics.n_states) == SINK, self.problem.run)

    def _without_elimination(self, equation: Equation, bellman: Bellman, values: Vector, choice: Index) -> Proposals:
        """From the values of a proper policy, the greedy ones are proper too."""
        put, start = bellman.space.put, self._start(bellman, None, None)
        goal = CONVERGED * float(np.abs(equation.rewards[choice]).max())
        sweep = ChainSolver(start.techniques, start.limits).solve(bellman.fix(put(choice)), put(values), goal)
        return methods.auto(bellman, start._replace(values=sweep.image))

    def _is_factored(self, choice: Index) -> bool:
        return self._factored is not None and np.array_equal(choice, self._factored)

    def _start(self, bellman: Bellman, values: Vector | None, choice: Index | None) -> Start:
        return Start.on(bellman.space, values, choice, self.problem.techniques, self.problem.run)


@dataclass
class MarginSearch:
    """Looks for a margin `w > needs + P w` around some values. Any rough solution of that with a slack is one."""

    search: PathSearch
    needs: Equation
    residuals: Residuals  # of the values
    holds: Callable[[Vector, Vector | None], bool]  # checks a margin, or the sum of two, and keeps what it proves
    proven: Callable[[], Certificate]

    def from_values(self, values: Vector, rewards: Vector) -> None:
        """Where every step is paid for, the values themselves count the steps that are left."""
        chosen = self.residuals.choice[SINK + 1 :]
        with np.errstate(divide="ignore", over="ignore"):
            stretch = 2 * float((self.needs.rewards[chosen] / np.abs(rewards[chosen])).max())
        if stretch < RELATIVE_WIDTH / 2:
            self.holds(stretch * np.abs(values), None)

    def by_solving(self, ceiling: float, *, may_split: bool) -> None:
        """A margin above the `ceiling` is of no use. One that `may_split` is the sum of two vectors, if need be."""
        _, abs_error, size, choice, largest = self.residuals
        slack = min(max(largest, FLOOR), CONVERGED) * size + 4 * abs_error
        for attempt in range(3):
            rewards = self.needs.rewards + slack
            rewards[SINK] = 0
            with_slack, allowed = self.needs.with_rewards(rewards), slack[choice] / 2
            margin, holds = self._solve(with_slack, allowed, ceiling)
            widest = float(np.abs(margin).max())
            if may_split and attempt == 0 and not holds and widest < min(ceiling, LARGEST_VALUE):
                holds = self._solve(with_slack.remainder_by_pair(margin), allowed, ceiling)[1]
            if holds or self.search.problem.run.is_over() or not widest < min(ceiling, LARGEST_VALUE):
                return
            # The slack has to cover the rounding of the margin: first where it is, and failing that everywhere.
            slack = slack + MARGIN_ROUNDING * (widest if attempt else self.needs.residuals(margin).size)

    def _solve(self, equation: Equation, allowed: Vector, ceiling: float) -> tuple[Vector, bool]:
        """The last margin that was tried, and whether it holds."""
        bellman, goal = self.search.operator(equation), float(allowed[SINK + 1 :].min())
        margin, holds = np.zeros(0), False

        def certify(backup: Backup) -> Verdict:
            nonlocal margin, holds
            margin, residual = values_of(bellman, backup), backup.residual.magnitude
            holds = self.holds(margin, equation.base)
            return Verdict(
                gap=residual,
                goal=goal,
                is_accurate=holds,
                is_at_floor=not backup.extent.high < ceiling,
                may_stall=residual <= 4 * bellman.rounding.of(backup),
                certificate=self.proven,
            )

        proposals = self.search.auto(equation, bellman, None, self.residuals.choice, allowed)
        self.search.problem.run.child(MARGIN_ROUNDS).drive(proposals, certify)
        return margin, holds


def values_of(bellman: Bellman, backup: Backup) -> Vector:
    """The values that a method for a shortest path proposed, in main memory."""
    return _from_sink(bellman.space.get(backup.values))


def near_end_components(equation: Equation, values: Vector, flatness: float) -> Components | None:
    """Free cycles among states whose values agree to this share, if there are any.

    A policy can stay in one for astronomically many steps at no visible loss, and no margin covers their rounding.
    """
    dynamics, rows = equation.dynamics, equation.dynamics.rows
    ahead, own = values[rows.successors], values[dynamics.pair_state]
    low, high = (reduce.reduceat(ahead, rows.offsets[:-1])[dynamics.pair_row] for reduce in (np.minimum, np.maximum))
    is_flat = np.maximum(high - own, own - low) <= flatness * np.abs(own) + VANISHING
    components = strong_components(dynamics, is_flat & (equation.rewards == 0))
    return components if len(components) < len(values) else None


# The methods for a bias, each of which solves one discounted equation.

BiasMethod = Callable[[Bellman, Start], Proposals]


def until_creeping(bellman: Bellman, start: Start) -> Proposals:
    """The discounted `auto`, for as long as it makes good progress."""
    yield from _while_quick(bellman, start, CREEPING_ROUNDS)


def auto_for_bias(bellman: Bellman, start: Start) -> Proposals:
    """So close to a discount of 1, only elimination is sure to evaluate a policy well enough to improve it."""
    if bellman.discount <= 1 - REGULARISATIONS[0]:
        backup = yield from _while_quick(bellman, start, STALLED_ROUNDS)
    else:
        backup = bellman.backup(bellman.space.zeros())
    choice = backup.choice
    if stored := bellman.explicit:
        eliminator = PolicyEliminator(stored.dynamics, None, start.limits)

        def evaluate(choice: Index) -> Backup | None:
            factors = eliminator.eliminate(choice, stored.discount)
            return None if factors is None else stored.backup(factors.solve(stored.rewards[choice]))

        def improve(choice: Index, backup: Backup | None) -> Index | None:
            assert backup is not None
            advantage = backup.image - stored.fix(choice).sweep(backup.values).image
            return keep_ties(choice, backup.choice, advantage, 2 * stored.rounding.of(backup))

        for policy, evaluated in policy_iteration(choice, evaluate, never_twice(improve)):
            choice = policy
            if evaluated is None:
                break
            start.techniques.add("elimination")
            backup = evaluated
            yield Proposal(backup)
        else:
            return
    yield from methods.named("policy_iteration")(bellman, start._replace(values=backup.values, choice=choice))


def relative_value_iteration(bellman: Bellman, start: Start) -> Proposals:
    """In half steps, since whole ones would oscillate on a periodic chain."""
    values = start.first_values(bellman)
    while True:
        backup = bellman.backup(values)
        yield Proposal(backup)
        values = (values + backup.image) / 2 - backup.residual.middle / 2


def damped_sweeps(bellman: Bellman, start: Start, sweeps: int) -> Proposals:
    """This many sweeps of value iteration, with a half step now and then to damp a periodic chain."""
    values = bellman.space.zeros()
    for _ in range(sweeps // SWEEPS_PER_ROUND):
        backup = bellman.backup(values)
        yield Proposal(backup)
        sweep = bellman.sweep(backup.image, SWEEPS_PER_ROUND - 1)
        values = (sweep.values + sweep.image) / 2


BIAS_METHODS: dict[str, BiasMethod] = {
    "auto": auto_for_bias,
    "policy_iteration": methods.named("policy_iteration"),
    "value_iteration": relative_value_iteration,
    "direct": methods.named("direct"),
    "iteration": relative_value_iteration,
}


def towards_best_metastable_set(sets: ClosedSets, bias: Vector, proven: Vector) -> Index:
    """A policy that is greedy where that looks much better than the `proven` gains, and heads there however slowly.

    A metastable set is a region that a policy can keep to for very long.
    """
    graph = Graph(sets.equation.dynamics)
    residual, _, _, choice, _ = sets.equation.residuals(bias)
    low, high = sets.ranges(residual[choice])
    depth = np.minimum(METASTABLE * (high - low), np.maximum(high - proven, 0) / 4)
    is_good = residual[choice] >= sets.per_state(high - depth)
    return np.where(is_good, choice, graph.attractor_policy(graph.reaching(is_good), np.ones(len(residual), np.bool_)))


def is_rugged(equation: Equation) -> bool:
    """Whether neighbours earn as differently as any two states, in a large model that is cheap to sweep.

    If that mixes slowly, it has a metastable set wherever rewards happen to be high, and policy iteration takes an
    elimination for each on its way to the best.
    """
    dynamics, rows, size = equation.dynamics, equation.dynamics.rows, equation.dynamics.n_states
    if size < RUGGED_STATES or dynamics.shared_row is not None or dynamics.n_transitions > HEAVY_STATE * size:
        return False
    best = np.maximum.reduceat(equation.rewards, dynamics.first_pair[:-1])
    pairs = np.random.default_rng(0).integers(dynamics.n_pairs, size=SAMPLED_PAIRS)
    own, ahead = best[dynamics.pair_state[pairs]], best[rows.successors[rows.offsets[pairs + 1] - 1]]
    return bool(np.percentile(np.abs(own - ahead), 25) > np.percentile(np.abs(np.diff(own)), 25) / 2)


def bias_towards_top(equation: Equation, bias: Vector, gain: float, wanted: float, limits: Limits) -> Vector | None:
    """This bias where its residual is the `gain`, and elsewhere the most reward above the gain on the way there.

    It is None unless ordered sweeps find that, as closely as is `wanted`, for nearly all states.
    """
    graph, (residual, _, _, choice, _) = Graph(equation.dynamics), equation.residuals(bias)
    is_top = residual[choice] >= residual[choice].max() - wanted / 4
    path = ShortestPath(
        graph=graph,
        rewards=equation.rewards - gain,
        error=EXACT,
        is_open=~is_top,
        kept=np.ones(len(residual), np.bool_),
        merged=EndComponents.none(graph),
        known=bias,
        choice=choice,
    )
    reduction = Reduction(path)
    dynamics, rewards = reduction.equation.dynamics, reduction.equation.rewards
    allowed = np.full(dynamics.n_states, wanted / 16)
    values, _ = topological_gauss_seidel(dynamics, rewards, None, FLOOR, allowed, 1.0, HEADING_SWEEPS, limits)
    bias = reduction.per_state(values)
    residual, _, _, choice, _ = equation.residuals(bias)
    return bias if np.mean(np.abs(residual[choice] - gain) <= wanted) >= SETTLED else None


def _while_quick(bellman: Bellman, start: Start, patience: int) -> Generator[Proposal, float, Backup]:
    """The discounted `auto`, until it has met the goal or has not halved the residual in this many rounds."""
    proposals, stagnation = methods.auto(bellman, start), Stagnation()
    proposal = next(proposals)
    while True:
        goal = yield proposal
        backup, span = proposal.backup, proposal.backup.residual.span
        if stagnation.observe(span) >= patience or span <= max(goal, 4 * bellman.rounding.of(backup)):
            return backup
        proposal = proposals.send(goal)


def _from_sink(values: Vector) -> Vector:
    """A method may leave out a constant, which the sink's value of 0 gives back."""
    if not values[SINK]:
        return values
    with np.errstate(over="ignore", invalid="ignore"):  # values that overflow are refused later
        return values - float(values[SINK])
