"""What the stages of one undiscounted solve are given, and what they give back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from bellwright.certify import Certificate, Interval, Tolerance
from bellwright.model import Model
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers.methods import Techniques
from bellwright.solvers.problem import Problem
from bellwright.solvers.process import StoredProcess
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.equation import Equation

Wanted: TypeAlias = Callable[[Vector, Vector], Vector | float]  # how wide these lower and upper bounds may be


class Bounds(NamedTuple):
    """A `Certificate` laid flat."""

    lower: Vector
    upper: Vector
    choice: Index

    def certificate(self) -> Certificate:
        return Certificate(Interval(self.lower, self.upper), self.choice)


class Job(NamedTuple):
    """Every stage maximises."""

    problem: Problem
    process: StoredProcess
    round_of: Callable[[Vector, Certificate], Round] | None  # for the trace

    @property
    def model(self) -> Model:
        return self.process.model

    @property
    def sign(self) -> float:
        return self.problem.sign

    @property
    def techniques(self) -> Techniques:
        return self.problem.techniques

    def equation(self, rewards: Vector) -> Equation:
        """That of the model with these rewards, and with the errors of mixing a stochastic policy."""
        error = self.process.error
        return Equation(self.process.dynamics, rewards, error.of_each(rewards), error.rows)

    def aside(self, **changes: Any) -> Job:
        """For a stage whose values are not the answer, so that the user's method, start and trace do not apply."""
        plain: dict[str, Any] = {"method": "auto", "tolerance": Tolerance(), "start_values": None, "start_choice": None}
        return Job(replace(self.problem, **plain | changes), self.process, None)


class Outcome(NamedTuple):
    """Bounds on the maximised values of the model's own states."""

    bounds: Bounds
    is_accurate: bool
    is_lacking: bool = False  # whether they are wider than the rounding of the values and rewards themselves explains
