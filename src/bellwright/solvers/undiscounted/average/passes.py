"""Closing the bounds on the gains of end components.

For any `h`, a component's best gain lies between the least and the most of `Th - h`, and the greedy policy earns at
least the least. A good `h` is found with a discount just below 1, which makes every linear system regular. Each pass
solves for a correction to the last, so the discount leaves no trace in the result. A well is a region that a policy
can keep to for very long.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify import Certificate, Interval, Verdict
from bellwright.operators import Backup
from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.driver import Proposal
from bellwright.solvers.methods import Start
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.average.gains import Gains, Subproblem
from bellwright.solvers.undiscounted.average.methods import (
    LEAKS,
    METHODS,
    Method,
    automatic,
    damped_sweeps,
    until_creeping,
)
from bellwright.solvers.undiscounted.equation import check_size
from bellwright.solvers.undiscounted.job import Job, Wanted

GOOD_PASS = 100  # a pass that narrows the bounds by less than this calls for a smaller leak
LOCAL_SWEEPS = 256  # in the first pass of value iteration: about what the elimination after it costs
LOCAL_GAIN = 8  # twice as many sweeps have to narrow the bounds by this, or the wells mix too slowly for them
NOISE = 1000  # times the rounding of a sweep: a residual below this may never get smaller


def tighten(job: Job, gains: Gains, needed: Mask, wanted: Wanted) -> None:
    """Close the bounds of the needed components as far as is wanted, or as far as rounding allows."""
    if not (needed := needed & (gains.upper - gains.lower > wanted(gains.lower, gains.upper))).any():
        return
    passes, method = _Passes(job, gains, needed, wanted), METHODS[job.problem.method]
    is_chain = passes.part.equation.is_chain
    if method is automatic and not is_chain:
        passes.repeat(LEAKS[0], until_creeping, GOOD_PASS)
        passes.look_locally()
    for leak in LEAKS:
        passes.repeat(leak, method, 2 if leak == LEAKS[-1] else GOOD_PASS)
    if is_chain and passes.may_go_on() and gains.use_elimination(passes.part):
        job.techniques.add("elimination")


class _Passes:
    """Passes over the components that are needed, and what can be tried between two of them."""

    def __init__(self, job: Job, gains: Gains, needed: Mask, wanted: Wanted) -> None:
        self.job, self.gains, self.needed, self.wanted, self.part = job, gains, needed, wanted, gains.part(needed)

    def may_go_on(self) -> bool:
        return bool(self._wide().any()) and not self.job.problem.run.is_over()

    def repeat(self, leak: float, method: Method, factor: float) -> None:
        """Make passes for as long as each narrows some bounds by this factor."""
        while self.may_go_on() and self._narrows(leak, method, factor):
            pass

    def look_locally(self) -> None:
        """Policy iteration takes a round for each well on the way to the best one, but the gain needs only that one.

        Value iteration finds the gain of every well at once, as soon as each has mixed.
        """
        if not self.may_go_on():
            return
        bias, self.gains.bias, sweeps = self.gains.bias, np.zeros(len(self.gains.bias)), LOCAL_SWEEPS
        while self.may_go_on():
            if not self._narrows(0.0, partial(damped_sweeps, sweeps=sweeps), LOCAL_GAIN) and sweeps > LOCAL_SWEEPS:
                break
            sweeps *= 2
        self.job.techniques.add("value iteration")
        if self._wide().any():
            self.gains.bias = bias

    def _narrows(self, leak: float, method: Method, factor: float) -> bool:
        gains, part, before = self.gains, self.part, self.gains.upper - self.gains.lower
        _Pass(self.job, gains, part, self.wanted, leak).run(method)

        def is_stalled() -> bool:
            return self.may_go_on() and not self._has_narrowed(before, GOOD_PASS)

        if is_stalled():
            gains.use_best_class(part)
        if not part.equation.is_chain and is_stalled() and gains.use_best_well(part):
            self.job.techniques.add("elimination")
        return self._has_narrowed(before, factor)

    def _wide(self) -> Mask:
        lower, upper = self.gains.lower, self.gains.upper
        return self.needed & (upper - lower > self.wanted(lower, upper))

    def _has_narrowed(self, before: Vector, factor: float) -> bool:
        return bool(((self.gains.upper - self.gains.lower) * factor < before)[self._wide()].any())


class _Pass:
    """One discounted solve, for a correction `e` to the bias. Undiscounted, its residual is larger by `leak * P e`."""

    def __init__(self, job: Job, gains: Gains, part: Subproblem, wanted: Wanted, leak: float) -> None:
        self.job, self.gains, self.part, self.wanted, self.leak = job, gains, part, wanted, leak
        self.base, self.centre = gains.bias[part.states].copy(), (gains.lower / 2 + gains.upper / 2)[part.numbers]
        self.before = (gains.upper - gains.lower)[part.numbers]
        errors = part.equation.reward_error  # only a chain has these, so there is one for each state
        self.reward_error = 0.0 if errors is None else part.ranges(errors)[1]
        rewards, self.doubt = part.equation.rewards, None
        if self.base.any():
            gain, self.doubt, _, _, _ = part.equation.advantages(self.base)
            rewards = gain + self.doubt
        self.bellman = job.process.operator(part.equation.dynamics, rewards - part.per_pair(self.centre), 1 - leak)

    def run(self, method: Method) -> None:
        problem, part, choice = self.job.problem, self.part, None
        if problem.start_choice is not None and self.doubt is None:
            given = problem.start_choice
            choice = np.where(self.gains.classes.inner[given], given, self.gains.choice)[part.states]
            choice = choice if part.pairs is None else part.pairs.searchsorted(choice).astype(np.int32)
            choice = self.bellman.space.put(choice)
        proposals = method(self.bellman, Start(None, choice, self.job.techniques))
        problem.run.drive(proposals, self._certify, self._round if self.job.round_of else None).certificate()

    def _certify(self, backup: Backup) -> Verdict:
        """`low` and `high` are the range of the residual by component, and `least` and `most` that of the image."""
        gains, numbers, row_error = self.gains, self.part.numbers, self.part.equation.row_error
        check_size(np.array(backup.extent))
        low, high, least, most, doubt = self._ranges(backup)
        error = 2 * self.bellman.rounding.of(backup) + 2 * row_error * (most - least + high - low)
        error += self.reward_error + 4 * UNIT_ROUNDOFF * np.abs(self.centre)
        lower, upper = gains.lower.copy(), gains.upper.copy()
        lower[numbers] = np.fmax(lower[numbers], self.centre + (low + self.leak * (least - high) - error - doubt))
        upper[numbers] = np.fmin(upper[numbers], self.centre + (high + self.leak * (most - low) + error))

        wanted = np.broadcast_to(self.wanted(lower, upper), lower.shape)[numbers]
        floor, widths = self.leak * (most - least) + 2 * error + doubt, (upper - lower)[numbers]
        is_wide = widths > wanted
        is_spent = (high - low <= floor) | (widths <= np.minimum(2 * floor, self.before / GOOD_PASS))
        return Verdict(
            gap=float(np.max(high - low + floor, where=is_wide, initial=0.0)),
            goal=float(np.maximum(wanted - floor, floor).min(where=is_wide, initial=np.inf)) / 2,
            is_accurate=not is_wide.any(),
            is_at_floor=bool(is_spent[is_wide].all()),
            may_stall=bool((high - low <= NOISE * error)[is_wide].all()),
            certificate=partial(self._keep, backup, lower, upper),
        )

    def _ranges(self, backup: Backup) -> tuple[Vector, ...]:
        """By component: those of the residual and of the image, and how much the chosen rewards may overstate."""
        ranges, size, get = self.part.ranges, len(self.part.numbers), self.bellman.space.get
        doubt = np.zeros(size) if self.doubt is None else 2 * ranges(self.doubt[get(backup.choice)])[1]
        if size == 1:
            return *np.array([*backup.residual, *backup.extent])[:, None], doubt
        image = get(backup.image)
        return *ranges(image - get(backup.values)), *ranges(image), doubt

    def _keep(self, backup: Backup, lower: Vector, upper: Vector) -> Certificate:
        gains, part, get = self.gains, self.part, self.bellman.space.get
        correction, choice = get(backup.values), get(backup.choice)
        gains.bias[part.states] = self.base + (correction - part.per_state(correction[part.anchors]))
        gains.adopt(part, lower[part.numbers], choice)
        gains.upper = np.minimum(gains.upper, upper)
        return Certificate(Interval(gains.lower, gains.upper), gains.choice)

    def _round(self, proposal: Proposal, verdict: Verdict) -> Round:
        assert self.job.round_of is not None
        (lower, upper), choice = verdict.certificate()
        lower, upper = np.full(len(choice), lower.min()), np.full(len(choice), upper.max())
        return self.job.round_of(
            lower / 2 + upper / 2, Certificate(Interval(lower, upper), self.gains.graph.or_first(choice))
        )
