"""What the reductions of all four objectives begin and end with."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from bellwright.certify import Certificate
from bellwright.model import ModelError
from bellwright.runtime.arrays import Mask
from bellwright.solvers import methods
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.process import StoredProcess


def stored_process(problem: Problem, usable: Collection[str]) -> StoredProcess:
    """Its rows in main memory, once it is clear that its method is one of these and applies."""
    process, method = problem.stored, problem.method
    methods.named(method)
    if method not in usable:
        name = type(problem.objective).__name__
        raise ModelError(f"the method {method!r} does not apply to {name}. Choose one of {', '.join(usable)}.")
    if method == "direct" and process.has_choices:
        raise ModelError("the method 'direct' evaluates one policy. To find the best, use 'policy_iteration'.")
    return process


def answer_from(problem: Problem, certificate: Certificate, is_accurate: bool, ended: Mask | None = None) -> Answer:
    interval, choice = certificate
    return Answer(
        interval=interval,
        policy=problem.policy(choice),
        loss=interval.gap,
        is_accurate=is_accurate,
        lookahead=problem.lookahead(interval, ended),
        scale=0.0 if is_accurate else float(np.abs(problem.stored.rewards[choice]).max()),
    )
