"""The default method: inexact policy iteration, and a list of accelerators that it takes up as it sees the need."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from bellwright.linear.accelerator import Accelerator, sweeps_per_digit
from bellwright.linear.dense import DENSE_STATES, solve_small
from bellwright.linear.solver import ChainSettings, ChainSolver
from bellwright.linear.stagnation import Stagnation
from bellwright.linear.systems import centred, is_within, less_common_part
from bellwright.operators import Backup, Bellman, Operator, Space
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.nearby import NearbySearch, suits_nearby_search
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.in_place import GAUSS_SEIDEL, OrderedSweeps
from bellwright.solvers.methods.start import Start, on_host
from bellwright.solvers.methods.sweeping import sweeping

COPIED_ENTRIES = 100_000_000  # a policy with more takes gigabytes to copy, so that is put off until it is needed
QUICK_CONTRACTION = 0.7  # per sweep: beyond this, it is needed
FORCING = 0.1  # a policy that may yet change is evaluated until this share of the residual is left, or less
CHEAP_BACKUP = 50  # sweeps of the policy: a backup that costs more makes that share smaller in proportion
CHANGING_SWEEPS = 0.3, 10  # the least and the most for a policy that is still changing, for each of 1 / (1 - discount),
SWEEPS_PER_BACKUP = 3  # and between those, this many times the work of choosing it
LOOKAHEAD_SHARE, LOOKAHEAD_SWEEPS = 0.5, 75  # of what evaluation costs to set up, and at most, for backups after it
# Shares of the states that change their action in a round.
FEW_CHANGES = 1e-4  # up to here they are best followed up one by one
SOME_CHANGES = 1e-3  # from here the policy is unlikely to be among the last
MANY_CHANGES = 0.03  # from here, looking several steps ahead saves more rounds than it costs
FRONT_CHANGES = 0.1  # up to here they may all lie along one front
ROUND_SWEEPS = 10  # what a round costs at least
SEARCHED_ROUNDS = 30  # between two backups, at most
SEARCHES = 3  # if so many backups find what the search before them missed, it is given up
FUTILE_ROUNDS = 40  # after so many in which the residual has not halved, what was meant to help is given up
LOCAL_WIDTH = 2e-7  # of the spread of the values: what a local search aims at until a certifier has given a goal
LOCAL_ROUNDS = 6  # in which a local search has to halve the residual
LOCAL_PROGRESS = 0.1  # a full backup that leaves more of the last one's residual shows that it misses too much
RUNAWAY = 1000  # sweeping in place may raise the residual this many times over and still be progress


class ConvergenceMonitor:
    """How the residual and the policy move from round to round."""

    def __init__(self, space: Space) -> None:
        self._space, self.stagnation = space, Stagnation()
        self.choice: Index | None = None
        self.changes = 0.0  # the share of the states that changed action in the last round
        self._earlier_changes = deque([0.0], maxlen=4)
        self._span, self._ratio = math.inf, 1.0

    def observe(self, backup: Backup) -> None:
        span = backup.residual.span
        self.changed = backup.choice != (-1 if self.choice is None else self.choice)
        self.changes = self._space.sum(self.changed) / self._space.size
        self._earlier_changes.append(self.changes)
        self._ratio = span / self._span if 0 < self._span < math.inf else 1.0
        self.stagnation.observe(span)
        self.choice, self._span = backup.choice, span

    def adopt(self, later: Backup, backup: Backup) -> Backup:
        """Take a later backup as this round's, unless it has run away, as rounding can make it do near discount 1."""
        backup = later if later.residual.span <= RUNAWAY * self.stagnation.milestone else backup
        self.choice = backup.choice
        return backup

    def has_few_changes(self) -> bool:
        """Whether a very few changes of action, one step further each round, are what keeps the residual up."""
        return 0 < self.changes <= FEW_CHANGES and self._ratio > 0.5

    def has_steady_changes(self) -> bool:
        """Whether the policy goes on changing, undiminished."""
        return self.changes > self._earlier_changes[0] / 2

    def has_slow_front(self) -> bool:
        """Whether it does so in a small part of the states, and that keeps the residual up."""
        return self.has_steady_changes() and self.changes < FRONT_CHANGES and self._ratio > 0.5

    def tolerance(self, forcing: float) -> float:
        """The residual down to which a policy that may yet change is worth evaluating.

        Policy iteration is Newton's method, so the next ratio of residuals is about the square of the last.
        It halves in every idle round, so that at worst this becomes exact policy iteration, which cannot cycle.
        """
        return self._span * min(forcing, self._ratio**2) * 0.5**self.stagnation.rounds


# It comes before policy iteration, and returns where that should start.
Opening: TypeAlias = Accelerator[Operator, Callable[[Operator, Start], Generator[Proposal, float, Start]]]
# It comes between a backup and the evaluation, and gives better values. Its last argument is the goal.
Push: TypeAlias = Accelerator[ConvergenceMonitor, Callable[[OrderedSweeps, Backup, ConvergenceMonitor, float], Vector]]
# It takes the place of the first evaluation that would need a preconditioner.
Bypass: TypeAlias = Accelerator[OrderedSweeps, Callable[[OrderedSweeps, Backup, float], Vector]]
# It stands in for backups that need prove nothing. From values and the last choices it gives one, or else gives up.
Search: TypeAlias = Accelerator[CpuBellman, Callable[[CpuBellman], Callable[[Vector, Index], Backup | None]]]


def _by_sweeping(operator: Operator, start: Start) -> Generator[Proposal, float, Start]:
    return sweeping(operator, start, may_give_up=operator.can_precondition)


def _in_one_call(operator: Operator, start: Start) -> Generator[Proposal, float, Start]:
    backup = operator.backup(solve_small(on_host(operator, "auto"), start.choice))
    yield Proposal(backup)
    return start._replace(values=centred(operator, backup))


def _while_contracting(operator: Operator, start: Start) -> Generator[Proposal, float, Start]:
    """Value iteration, which copies no rows, for as long as it is quick."""
    values, before = start.first_values(operator), math.inf
    while True:
        backup = operator.backup(values)
        yield Proposal(backup, is_relative=True)
        values = centred(operator, backup)
        if not backup.residual.span < QUICK_CONTRACTION * before:
            return start._replace(values=values)
        before = backup.residual.span


def _by_local_search(operator: Operator, start: Start) -> Generator[Proposal, float, Start]:
    """Policy iteration on the cheaper operator. Each full backup proves its result, or shows it where to go on from."""
    values, goal, before = start.first_values(operator), 0.0, math.inf
    while search := operator.local_search():
        iteration, stagnation = InexactPolicyIteration(search, start, DEFAULT), Stagnation()
        while start.limits.seconds_left():
            backup = search.backup(values)
            wanted = goal / 2 or LOCAL_WIDTH * max(1 - operator.discount, LOCAL_WIDTH**0.5) * backup.extent.span
            if is_within(search, backup, wanted) or stagnation.observe(backup.residual.span) >= LOCAL_ROUNDS:
                break
            values = iteration.next_values(backup, wanted)
        del iteration, search  # with their chain, so that the next can take its memory
        backup = operator.backup(values)
        goal = yield Proposal(backup, is_relative=True)
        values = centred(operator, backup)
        if not backup.residual.span < LOCAL_PROGRESS * before:
            break
        before = backup.residual.span
    return start._replace(values=values)


def _is_tiny(operator: Operator) -> bool:
    return operator.explicit is not None and operator.space.size <= DENSE_STATES and operator.discount < 1


def _has_huge_policies(operator: Operator) -> bool:
    explicit = operator.explicit
    return explicit is not None and operator.entries * operator.space.size > COPIED_ENTRIES * len(explicit.rewards)


OPENINGS: tuple[Opening, ...] = (
    Accelerator("modified policy iteration", lambda operator: not operator.is_local, _by_sweeping),
    Accelerator("local search", lambda operator: operator.local_search() is not None, _by_local_search),
    Accelerator("policy iteration", _is_tiny, _in_one_call),
    Accelerator("value iteration", _has_huge_policies, _while_contracting),
)
PUSHES: tuple[Push, ...] = (
    Accelerator(
        "prioritised backups",
        ConvergenceMonitor.has_few_changes,
        lambda ordered, backup, monitor, goal: ordered.follow(backup, monitor.changed, goal),
    ),
    Accelerator(
        "Gauss-Seidel between policies",
        ConvergenceMonitor.has_steady_changes,
        lambda ordered, backup, monitor, goal: ordered.advance(backup, goal),
        setup=40,
    ),
    Accelerator(
        "sweeps both ways",
        ConvergenceMonitor.has_slow_front,
        lambda ordered, backup, monitor, goal: ordered.both_ways(backup, monitor.changed, goal),
    ),
)
BYPASSES: tuple[Bypass, ...] = (
    Accelerator(GAUSS_SEIDEL, OrderedSweeps.has_small_components, OrderedSweeps.to_goal, setup=50),
    Accelerator(GAUSS_SEIDEL, OrderedSweeps.has_exits, OrderedSweeps.to_goal, setup=600),  # it may take hundreds
)
NEARBY: Search = Accelerator("nearby actions", suits_nearby_search, NearbySearch)


@dataclass(frozen=True)
class AutoSettings:
    """Of each list, the first that applies and is due is taken. As the `method` of a solve, it stands for `auto`."""

    openings: tuple[Opening, ...] = OPENINGS
    pushes: tuple[Push, ...] = PUSHES
    bypasses: tuple[Bypass, ...] = BYPASSES
    searches: tuple[Search, ...] = (NEARBY,)
    chain: ChainSettings = ChainSettings()

    @property
    def accelerators(self) -> tuple[Accelerator[Any, Any], ...]:
        return *self.openings, *self.pushes, *self.bypasses, *self.searches, *self.chain.shortcuts, *self.chain.stages

    def without(self, *names: str) -> AutoSettings:
        return self._edited(lambda listed: tuple(one for one in listed if one.name not in names))

    def changing(self, name: str, **fields: Any) -> AutoSettings:
        """With other fields for the accelerator of this name."""
        if name not in (one.name for one in self.accelerators):
            raise KeyError(name)
        return self._edited(lambda listed: tuple(replace(one, **fields) if one.name == name else one for one in listed))

    def _edited(self, edit: Callable[[Any], Any]) -> AutoSettings:
        chain = replace(self.chain, shortcuts=edit(self.chain.shortcuts), stages=edit(self.chain.stages))
        return AutoSettings(edit(self.openings), edit(self.pushes), edit(self.bypasses), edit(self.searches), chain)

    def __str__(self) -> str:
        return "auto"


DEFAULT = AutoSettings()


def auto(operator: Operator, start: Start, settings: AutoSettings = DEFAULT) -> Proposals:
    """Begin in the way that suits the device and the size. Inexact policy iteration does whatever is left."""
    if start.values is not None:
        start = start._replace(values=less_common_part(operator, start.values, operator.space.range(start.values)))
    for opening in settings.openings:
        if opening.applies(operator):
            start.techniques.add(opening.name)
            start = yield from opening.run(operator, start)
            break
    start.techniques.add("modified policy iteration")
    iteration, values = InexactPolicyIteration(operator, start, settings), start.first_values(operator)
    while True:
        backup = operator.backup(values)
        goal = yield Proposal(backup, is_relative=True)
        values = iteration.searched(iteration.next_values(backup, goal), goal)


class InexactPolicyIteration:
    """Evaluates each policy just well enough."""

    def __init__(self, operator: Operator, start: Start, settings: AutoSettings) -> None:
        self._operator, self._settings, self._techniques = operator, settings, start.techniques
        self._solver = ChainSolver(start.techniques, start.limits, settings.chain)
        self._ordered = OrderedSweeps.of(operator, start.techniques, start.limits)
        self._monitor, self._bypasses = ConvergenceMonitor(operator.space), settings.bypasses
        self._chain: Bellman | None = None
        self._chain_share = 1.0  # of a backup's entries
        self._is_convex = True  # as a maximum is, hard or soft, until it shows otherwise
        self._limits, self._searches_left, explicit = start.limits, SEARCHES, operator.explicit
        suited = (one for one in settings.searches if explicit and one.applies(explicit))
        self._search = next(((one.name, one.run(explicit)) for one in suited if explicit), None)

    def searched(self, values: Vector, goal: float) -> Vector:
        """The values after further rounds in which a search takes the place of the backup, for as long as they gain."""
        if self._search is None or not self._searches_left or self._monitor.choice is None:
            return values
        name, search = self._search
        self._searches_left -= 1
        for _ in range(SEARCHED_ROUNDS):
            found = search(values, self._monitor.choice) if self._limits.seconds_left() else None
            if found is None:
                break
            self._techniques.add(name)
            if is_within(self._operator, found, goal):
                break
            values = self.next_values(found, goal)
        self._monitor.stagnation = Stagnation()  # a search's residuals are no measure for those of a backup
        return values

    def next_values(self, backup: Backup, goal: float) -> Vector:
        operator, monitor = self._operator, self._monitor
        monitor.observe(backup)
        if monitor.stagnation.rounds < FUTILE_ROUNDS:
            backup = self._pushed(backup, goal)
        elif not self._is_convex:
            # Against an opponent Newton's method can cycle, but value iteration always converges.
            return centred(operator, backup)
        is_new = self._is_outdated(backup)
        if is_new or self._chain is None:
            self._chain = None  # so that the next can take its memory
            self._solver.forget_chain()
            self._chain = operator.linearize(backup.values, backup.choice)
        backup_cost = operator.entries / self._chain.entries
        self._chain_share = 1 / backup_cost
        tolerance = monitor.tolerance(FORCING * min(1, CHEAP_BACKUP / backup_cost)) if is_new else 0.0
        return self._evaluated(self._chain, backup, max(goal / 2, tolerance), goal)

    def _pushed(self, backup: Backup, goal: float) -> Backup:
        """Sweep in place where improving the policy one step at a time would be slow."""
        monitor = self._monitor
        backups = monitor.stagnation.rounds * (1 + ROUND_SWEEPS * self._chain_share)
        for push in self._settings.pushes:
            if self._ordered and push.is_due(backups) and push.applies(monitor):
                self._techniques.add(push.name)
                values = push.run(self._ordered, backup, monitor, goal)
                return monitor.adopt(self._operator.backup(values), backup)
        return backup

    def _is_outdated(self, backup: Backup) -> bool:
        """Whether the last chain is not the linearisation here. Unless it is tabular, that goes beyond the choices."""
        operator = self._operator
        if self._chain is None or operator.tabular:
            return self._monitor.changes > 0
        sweep = self._chain.sweep(backup.values)
        gain = operator.space.range(backup.image - sweep.image)
        noise = 2 * (operator.rounding.of(backup) + self._chain.rounding.of(sweep))
        self._is_convex &= gain.low >= -noise
        return gain.magnitude > noise or self._monitor.changes > 0

    def _evaluated(self, chain: Bellman, backup: Backup, tolerance: float, goal: float) -> Vector:
        operator, solver = self._operator, self._solver
        sweep = solver.by_sweeps(chain, backup.image, tolerance)
        if not is_within(chain, sweep, tolerance):
            bypasses, self._bypasses = self._bypasses, ()
            for bypass in bypasses:
                if self._ordered and bypass.is_due(sweeps_per_digit(chain.discount)) and bypass.applies(self._ordered):
                    self._techniques.add(bypass.name)
                    return bypass.run(self._ordered, backup, goal)
            if self._monitor.changes > SOME_CHANGES and operator.discount < 1:
                # Krylov steps would cost far more than these, and bring the best policy no nearer.
                least, most = (share / (1 - operator.discount) for share in CHANGING_SWEEPS)
                count = math.ceil(min(max(least, SWEEPS_PER_BACKUP / self._chain_share), most))
                if relaxed := solver.relaxed(chain, sweep, count):
                    return centred(operator, relaxed)
            sweep = solver.by_krylov(chain, sweep, tolerance)
        lookahead = min(LOOKAHEAD_SHARE * solver.setup, LOOKAHEAD_SWEEPS) * self._chain_share
        if self._monitor.changes >= MANY_CHANGES and lookahead > 0.25:
            sweep = operator.sweep(sweep.image, 1 + int(lookahead))
        return centred(operator, sweep)
