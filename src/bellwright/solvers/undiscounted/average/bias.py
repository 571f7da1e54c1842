"""The bias of a policy: the solution of `g + h = r + P h` whose own long-run average is 0.

It is the total of reward less gain on the way to one state of each closed class, less the long-run average of that
total. docs/undiscounted-proofs.md has the argument for its bounds.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bellwright.certify import Tolerance
from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.graph.end_components import EndComponents, end_components
from bellwright.graph.groups import greatest_by
from bellwright.graph.reachability import Graph
from bellwright.model import ModelError, Rows
from bellwright.runtime.arrays import Index, Mask, Vector, sums_by
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.driver import Run
from bellwright.solvers.undiscounted.average.renewal import likeliest_states
from bellwright.solvers.undiscounted.average.settling import Settling
from bellwright.solvers.undiscounted.decimals import Eliminated, Process, in_decimals
from bellwright.solvers.undiscounted.equation import UNDERFLOW, Equation
from bellwright.solvers.undiscounted.job import Job
from bellwright.solvers.undiscounted.stopping.problem import Stopping
from bellwright.solvers.undiscounted.stopping.solver import solve_stopping

FEW_ENTRIES = 300  # up to here, decimals are quicker than the three solves in floating point
GAIN_ROUNDINGS = 64  # of a row, times the spread of the rewards: the width of the gain, which every step adds up
TYPICAL = 1e-3  # of the median bias: one that happens to be smaller is measured against this, or a step's reward
OUTLYING = 100  # times the lower quartile: a larger reward is a penalty, which must not cost other states their digits
STAGES = 4  # each solve may use this part of the width
CROWDING_STEPS = 20  # after these, the fullest state of a class is a guess at one that is often visited


class Bias(NamedTuple):
    values: Vector  # NaN where the bounds are too wide to be of use
    lower: Vector
    upper: Vector


def bias_of(job: Job, chain: Equation, process: Process) -> Bias:
    """`chain` is the `process` in floating point."""
    size, spread = len(chain.rewards), _usual_spread(chain.rewards)
    lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
    floor = UNIT_ROUNDOFF * _usual(process.reward_sizes) + 4 * UNDERFLOW

    def is_wide(share: float) -> Mask:
        sizes = np.maximum(np.maximum(lower, -upper), 0)
        is_close: Mask = upper - lower <= share * np.maximum(sizes, _scale(spread, sizes)) + floor
        return ~is_close

    if not spread and chain.reward_error is None:
        return Bias(*np.zeros((3, size)))
    job = job.aside(run=Run())  # the limits of the solve are spent
    with np.errstate(invalid="ignore", over="ignore"):
        for found in _attempts(job, chain, process, spread):
            if job.problem.run.was_interrupted:
                raise KeyboardInterrupt
            if found is not None:
                lower, upper = np.fmax(lower, found[0]), np.fmin(upper, found[1])
                if not is_wide(RELATIVE_WIDTH).any():
                    break
        return Bias(np.where(is_wide(USELESS_WIDTH), np.nan, lower / 2 + upper / 2), lower, upper)


def _attempts(job: Job, chain: Equation, process: Process, spread: float) -> Iterator[tuple[Vector, Vector] | None]:
    rows = chain.dynamics.pair_rows()
    is_small = len(rows.successors) <= FEW_ENTRIES
    if is_small:
        yield in_decimals(Eliminated.bias, process, rows)
    with suppress(ModelError):  # some total is too large for floating point
        yield from _InFloats(job, chain, spread).attempts()
    if not is_small:
        yield in_decimals(Eliminated.bias, process, rows)


class _InFloats:
    """The gain's error counts once for each step to an anchor, so anchors should be states that are often visited."""

    def __init__(self, job: Job, chain: Equation, spread: float) -> None:
        self.job, self.graph = job, Graph(chain.dynamics)
        self.classes, self.spread = end_components(self.graph), spread
        # With one closed class, all states have its gain, and solving for them together gives each a guess.
        # But the rounding of a penalty on the way would then count towards the gain.
        everywhere = np.ones(len(chain.rewards), np.bool_)
        is_one = self.classes.size == 1 and np.ptp(chain.rewards) <= spread
        self.groups = EndComponents(np.zeros(len(everywhere), np.int32), everywhere, 1) if is_one else self.classes
        chain = _less(chain, np.clip(0.0, chain.rewards.min(), chain.rewards.max()), 0.0)
        rounding = chain.dynamics.row_error + chain.row_error + 4 * UNIT_ROUNDOFF
        gain, doubt, self.guess = self._mean(chain, GAIN_ROUNDINGS * rounding * self.spread)
        self.extra = _less(chain, gain, doubt)

    def attempts(self) -> Iterator[tuple[Vector, Vector] | None]:
        """Lower and upper bounds by ever costlier ways."""
        rows, crowd = self.extra.dynamics.pair_rows(), self.classes.states.astype(np.float64)
        for _ in range(CROWDING_STEPS):
            crowd = crowd + _step(rows, crowd)
        anchors = greatest_by(self.classes.of_state, self.classes.size, crowd)
        if self.groups.states.all():
            yield self._centred(*self._guessed_total(anchors))
        has_other_anchors = np.count_nonzero(self.classes.states) > len(anchors)
        if has_other_anchors and (likeliest := likeliest_states(rows, self.classes.of_state)) is not None:
            anchors = likeliest
        yield self._centred(*self._solved_total(anchors))

    def _guessed_total(self, anchors: Index) -> tuple[Vector, Vector]:
        """The guess is off by its residual once for each step. The bias of visiting the anchors counts those steps."""
        size, visiting = len(self.guess), np.zeros(len(self.guess))
        visiting[anchors] = 1
        counting = self.extra._replace(rewards=visiting, reward_error=None)
        nearness = self._from_anchors(self._mean(counting, 1 / (STAGES * size))[2], anchors)
        rise, doubt, *_ = counting.advantages(nearness)
        least_rise = self.groups.spread(self.groups.ranges(np.where(visiting, np.inf, rise - doubt))[0])
        if not least_rise.min() > 0:
            return np.zeros(size), np.full(size, np.inf)
        total = self._from_anchors(self.guess, anchors)
        residual, doubt, *_ = self.extra.advantages(total)
        most_residual = self.groups.spread(self.groups.ranges(np.abs(residual) + doubt)[1])
        return total, 1.001 * most_residual * (np.abs(nearness) / least_rise) + UNDERFLOW

    def _solved_total(self, anchors: Index) -> tuple[Vector, Vector]:
        """The total of reward less gain before an anchor, and its error."""
        is_open = np.ones(len(self.guess), np.bool_)
        is_open[anchors] = False
        problem = Stopping(
            graph=self.graph,
            rewards=self.extra.rewards,
            reward_error=self.extra.reward_error,
            is_open=is_open,
            kept=is_open,
            merged=EndComponents.none(self.graph),
            known=np.zeros(len(is_open)),
            choice=self.graph.dynamics.first_pair[:-1],
        )
        job = self.job.aside(start_values=self._from_anchors(self.guess, anchors))
        lower, upper, _ = solve_stopping(job, problem, lambda low, high: self._width(np.maximum(low, -high))).bounds
        return _around(lower, upper)

    def _centred(self, total: Vector, doubt: Vector) -> tuple[Vector, Vector] | None:
        """Bounds on a total less its own long-run average."""
        if not np.isfinite(doubt).all():
            return None
        width = self._width(np.abs(total - np.median(total)))
        mean, mean_doubt, _ = self._mean(self.extra._replace(rewards=total, reward_error=doubt), width)
        bias = total - mean
        doubt = 1.001 * (doubt + mean_doubt) + 4 * UNIT_ROUNDOFF * np.abs(bias)
        return bias - doubt, bias + doubt

    def _from_anchors(self, values: Vector, anchors: Index) -> Vector:
        at_anchors: Vector = self.groups.spread(values[anchors])
        return values - at_anchors

    def _width(self, sizes: Vector) -> float:
        return RELATIVE_WIDTH / STAGES * _scale(self.spread, sizes)

    def _mean(self, chain: Equation, width: float) -> tuple[Vector, Vector, Vector]:
        """The long-run average of the rewards, its error, and a guess at their bias."""
        settling = Settling(self.job.aside(tolerance=Tolerance(width or UNDERFLOW)), self.graph, chain, self.groups)
        lower, upper, _ = settling.solve().bounds
        return *_around(lower, upper), settling.gains.bias


def _usual_spread(rewards: Vector) -> float:
    """The spread of the rewards, without penalties. Those that differ only by rounding do not count as usual."""
    sizes = np.abs(rewards)
    distances = np.abs(rewards - rewards[sizes.argmin()])
    return min(float(np.ptp(rewards)), 2 * _usual(distances[distances > FLOAT_WIDTH * sizes]) or np.inf)


def _usual(sizes: Vector) -> float:
    """The largest size, unless it is far above most of those that are not 0."""
    if not len(sizes := sizes[sizes > 0]):
        return 0.0
    return float(min(sizes.max(), OUTLYING * np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]))


def _scale(spread: float, sizes: Vector) -> float:
    return max(spread, TYPICAL * float(np.median(sizes)))


def _less(chain: Equation, amount: Vector | float, doubt: Vector | float) -> Equation:
    """The chain with an amount, which may be off by `doubt`, taken from each reward."""
    rewards = chain.rewards - amount
    error = doubt + UNIT_ROUNDOFF * np.abs(rewards) + (0.0 if chain.reward_error is None else chain.reward_error)
    return chain._replace(rewards=rewards, reward_error=1.001 * error)


def _around(lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """The middle, and how far either bound may be from it."""
    middle = lower / 2 + upper / 2
    return middle, 1.001 * np.maximum(upper - middle, middle - lower)


def _step(rows: Rows, crowd: Vector) -> Vector:
    moved = rows.probabilities * np.repeat(crowd, np.diff(rows.offsets))
    return sums_by(rows.successors, moved, len(crowd))
