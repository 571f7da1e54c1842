"""What the reduction of an objective is given, and what it gives back. Between the two, everything maximises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.certify import Certificate, Interval, Tolerance
from bellwright.model import Labels, Model, Objective, Policy
from bellwright.model.per_state import numbers_over
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.solvers.driver import Run
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.methods import Techniques
from bellwright.solvers.process import Process, StoredProcess
from bellwright.solvers.solution import Round, Solution


@dataclass(kw_only=True, slots=True)
class Problem:
    """One call of `solve` or `evaluate`, with its options checked."""

    model: Model  # the user's own, whose pairs are those that have Q-values
    objective: Objective
    sign: float  # -1 where the user minimises
    process: Process  # with a given policy's choices made
    method: str
    tolerance: Tolerance
    run: Run
    best: Callable[[Model, Objective], Solution]  # solves the same kind of problem, for the loss of a given policy
    given: Policy | None = None  # the policy to evaluate
    start_values: Vector | None = None  # to maximise, like all values here
    start_choice: Index | None = None
    techniques: Techniques = field(default_factory=Techniques)
    is_subproblem: bool = False  # whether its values are not the answer, and so belong in no trace or checkpoint

    @property
    def stored(self) -> StoredProcess:
        """The process with its rows in main memory, which work on the graph needs."""
        return self.process.stored(self.objective)

    @property
    def is_plain(self) -> bool:
        """Whether a subproblem can stand in for it: nobody chose its method or its start, or watches its rounds."""
        is_started = self.start_values is not None or self.start_choice is not None
        return self.method == "auto" and not is_started and self.run.trace is None and self.run.checkpoint is None

    def subproblem(self, **changes: Any) -> Problem:
        """For a stage to which the user's method, tolerance and start do not apply."""
        plain: dict[str, Any] = {"method": "auto", "tolerance": Tolerance(), "start_values": None, "start_choice": None}
        return replace(self, is_subproblem=True, **plain | changes)

    def policy(self, choice: Index) -> Policy:
        """The policy that takes these pairs of the process."""
        return Policy(self.process.model, frozen(choice.astype(np.int32, copy=False)))

    def round(self, values: Vector, certificate: Certificate, policy: Policy | None = None) -> Round:
        """A round in the user's sign, for the trace and the checkpoint. By default it shows the proven policy."""
        interval, choice = certificate
        policy = self.policy(choice) if policy is None else policy
        return Round(self.sign * values + 0.0, policy, *interval.signed(self.sign))

    def lookahead(self, following: Interval, ended: Mask | None = None) -> Lookahead:
        """What the Q-values are made from, given bounds on the values that follow the first step."""
        objective, (lower, upper) = self.objective, following.signed(self.sign)
        reward = objective.lookahead_reward(self.model)
        if objective.is_stationary:
            return Lookahead(reward, objective.step_discount, lower, upper, self.sign < 0, ended)
        (first,) = objective.discounts(self.model, np.zeros(1, np.int64))
        return Lookahead(reward, first if len(first) > 1 else float(first[0]), lower, upper, self.sign < 0, ended)


class Answer(NamedTuple):
    """Bounds on the maximised values, and the policy that earns the lower ones."""

    interval: Interval
    policy: Policy
    loss: float  # no policy earns more than this beyond it
    is_accurate: bool
    lookahead: Lookahead | Callable[[], Lookahead] | None = None
    method: str | None = None  # unless it is the one asked for, with the techniques that it used
    extras: dict[str, Any] | None = None  # further fields of the solution, in the user's sign
    scale: float = 0.0  # what to measure the rounding floor against where all values are about 0


def starting_values(states: Labels, given: Any) -> Vector:
    """A warm start as a number for each state."""
    if isinstance(given, Solution):
        known, theirs = np.where(np.isfinite(given.values), given.values, 0.0), given.model.states
        given = known if theirs == states else {s: v for s, v in zip(theirs, known, strict=True) if s in states}
    return numbers_over(states, given, "the warm start")
