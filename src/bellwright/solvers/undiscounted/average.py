"""The reward per step in the long run, and the bias of the policy that earns it.

The bias solves `g + h = r + P h` and has a long-run average of 0. It is the total of reward less gain on the way to a
reference state in each closed class, less the long-run average of that total.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from bellwright.certify import Certificate, Equation, Interval, Tolerance
from bellwright.certify.exact import InDecimals
from bellwright.certify.gain import ClosedSets, bias_from, less, likeliest_states, total_by_residual
from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH, USELESS_WIDTH, check_size
from bellwright.graph.end_components import EndComponents, end_components
from bellwright.graph.groups import greatest_by
from bellwright.graph.reachability import Graph
from bellwright.model import Average, ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, sums_by
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF
from bellwright.solvers.driver import Run
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.undiscounted.answers import answer_from, stored_process
from bellwright.solvers.undiscounted.exact import in_decimals
from bellwright.solvers.undiscounted.methods import BIAS_METHODS
from bellwright.solvers.undiscounted.multichain import MultichainGain
from bellwright.solvers.undiscounted.reduction import ShortestPath
from bellwright.solvers.undiscounted.shortest_path import solve_shortest_path

FEW_ENTRIES = 300  # up to here, decimals are quicker than the three solves in floating point
GAIN_ROUNDINGS = 64  # of a row, times the spread of the rewards: the width of the gain, which every step adds up
TYPICAL = 1e-3  # of the median bias: one that happens to be smaller is measured against this, or a step's reward
OUTLYING = 100  # times the lower quartile: a larger reward is a penalty, which must not cost other states their digits
STAGES = 4  # each solve may use this part of the width
CROWDING_STEPS = 20  # after these, the fullest state of a class is a guess at one that is often visited


class Bias(NamedTuple):
    values: Vector  # NaN where the bounds are too wide to be of use
    interval: Interval


def solve_average(objective: Average, problem: Problem) -> Answer:
    process = stored_process(problem, BIAS_METHODS)
    graph, equation = Graph(process.dynamics), Equation.undiscounted(process.dynamics, process.rewards, process.error)
    multichain = MultichainGain(problem, graph, equation, end_components(graph))
    (interval, choice), is_accurate = multichain.solve()
    if not is_accurate and equation.is_chain and not problem.run.is_over() and multichain.needs_precision(interval):
        with problem.run.interruptible():
            if finer := in_decimals(InDecimals.gain, problem, choice):
                problem.techniques.add("more digits")
                interval = interval.intersection(finer)
    check_size(float(interval.least_magnitudes.max()))
    answer = answer_from(problem, Certificate(interval, choice), is_accurate)

    @cache  # the bias takes longer than the gain, so it is only worked out when it is read
    def bias() -> Bias:
        values, bounds = bias_of(problem, equation, choice)
        return Bias(problem.sign * values + 0.0, bounds.signed(problem.sign))

    def lookahead() -> Lookahead:
        gain = interval.signed(problem.sign).take(problem.model.dynamics.pair_state)
        excess = objective.reward_in(problem.model).per_pair - gain.middle
        return Lookahead(excess, 1.0, *bias().interval, problem.sign < 0, reward_error=gain.abs_error)

    extras = {"bias": lambda: bias().values, "bias_bounds": lambda: tuple(bias().interval)}
    return answer._replace(extras=extras, lookahead=lookahead)


def bias_of(problem: Problem, equation: Equation, choice: Index) -> Bias:
    """The solve's own time is spent by now, so its limit starts again."""
    run = Run(time_limit=problem.run.time_limit, progress=problem.run.progress)
    problem, process = problem.subproblem(run=run), problem.stored
    chain = equation.with_pairs(choice, equation.dynamics.select(choice))
    size, spread = len(choice), _usual_spread(chain.rewards)
    if not spread and chain.reward_errors is None:
        return Bias(np.zeros(size), Interval(np.zeros(size), np.zeros(size)))
    taken = choice if process.given is None else process.given.support()[0]
    floor = UNIT_ROUNDOFF * _usual(np.abs((process.source or process).rewards[taken])) + 4 * SMALLEST_NORMAL
    interval = Interval(np.full(size, -np.inf), np.full(size, np.inf))

    def is_close(share: float) -> Mask:
        sizes = interval.least_magnitudes
        return interval.upper - interval.lower <= share * np.maximum(sizes, _scale(spread, sizes)) + floor

    with np.errstate(invalid="ignore", over="ignore"):
        for found in _attempts(problem, chain, choice, spread):
            if run.was_interrupted:
                raise KeyboardInterrupt
            interval = interval if found is None else interval.intersection(found)
            if is_close(RELATIVE_WIDTH).all() or run.is_over():
                break
        return Bias(np.where(is_close(USELESS_WIDTH), interval.middle, np.nan), interval)


def _attempts(problem: Problem, chain: Equation, choice: Index, spread: float) -> Iterator[Interval | None]:
    """Bounds on the bias by ever costlier ways."""
    is_small = chain.dynamics.n_transitions <= FEW_ENTRIES
    if is_small:
        yield in_decimals(InDecimals.bias, problem, choice)
    with suppress(ModelError):  # some total is too large for floating point
        yield from _InFloats(problem, chain, spread).attempts()
    if not is_small:
        yield in_decimals(InDecimals.bias, problem, choice)


class _InFloats:
    """The gain's error counts once for each step to a reference state, so those should be often visited."""

    def __init__(self, problem: Problem, chain: Equation, spread: float) -> None:
        self.problem, self.graph, self.spread = problem, Graph(chain.dynamics), spread
        self.classes = self.groups = end_components(self.graph)
        # With one closed class, all states have its gain, and solving for them together gives each a guess.
        # But the rounding of a penalty on the way would then count towards the gain.
        if self.classes.size == 1 and np.ptp(chain.rewards) <= spread:
            size = len(chain.rewards)
            self.groups = EndComponents(np.zeros(size, np.int32), np.ones(size, np.bool_), 1)
        chain = less(chain, np.clip(0.0, chain.rewards.min(), chain.rewards.max()))
        rounding = chain.dynamics.row_error + chain.error.rows + 4 * UNIT_ROUNDOFF
        gain, self.guess = self._gain(chain, GAIN_ROUNDINGS * rounding * spread)
        self.excess = less(chain, gain.middle, gain.abs_error)

    def attempts(self) -> Iterator[Interval | None]:
        classes, rows = self.classes, self.excess.dynamics.pair_rows()
        crowd = classes.states.astype(np.float64)
        for _ in range(CROWDING_STEPS):
            crowd += sums_by(rows.successors, rows.probabilities * np.repeat(crowd, np.diff(rows.offsets)), len(crowd))
        references = greatest_by(classes.of_state, classes.size, crowd)
        if self.groups.states.all():
            yield self._centred(self._guessed_total(references))
        if np.count_nonzero(classes.states) > len(references):
            likeliest = likeliest_states(rows, classes.of_state, self.problem.run)
            references = references if likeliest is None else likeliest
        yield self._centred(self._solved_total(references))

    def _guessed_total(self, references: Index) -> Interval | None:
        """The bias of a reward for visiting the reference states counts the steps to them."""
        size, visiting = len(self.guess), np.zeros(len(self.guess))
        visiting[references] = 1
        _, nearness = self._gain(self.excess.with_rewards(visiting), 1 / (STAGES * size))
        sets = ClosedSets(self.excess, self.groups.of_state, self.groups.size)
        return total_by_residual(sets, references, self.guess, nearness)

    def _solved_total(self, references: Index) -> Interval:
        is_open = np.ones(len(self.guess), np.bool_)
        is_open[references] = False
        path = ShortestPath(
            graph=self.graph,
            rewards=self.excess.rewards,
            error=self.excess.error,
            is_open=is_open,
            kept=is_open,
            merged=EndComponents.none(self.graph),
            known=np.zeros(len(is_open)),
            choice=self.graph.dynamics.first_pair[:-1],
        )
        problem = self.problem.subproblem(start_values=self.guess - self.groups.spread(self.guess[references]))
        return solve_shortest_path(problem, path, lambda total: self._width(total.least_magnitudes))[0].interval

    def _centred(self, total: Interval | None) -> Interval | None:
        if total is None or not np.isfinite(total.abs_error).all():
            return None
        middle = total.middle
        width = self._width(np.abs(middle - np.median(middle)))
        return bias_from(total, self._gain(self.excess.with_rewards(middle, total.abs_error), width)[0])

    def _width(self, sizes: Vector) -> float:
        return RELATIVE_WIDTH / STAGES * _scale(self.spread, sizes)

    def _gain(self, chain: Equation, width: float) -> tuple[Interval, Vector]:
        """The long-run average of the rewards, and a guess at their bias."""
        problem = self.problem.subproblem(tolerance=Tolerance(width or SMALLEST_NORMAL))
        multichain = MultichainGain(problem, self.graph, chain, self.groups)
        return multichain.solve()[0].interval, multichain.gains.bias


def _usual_spread(rewards: Vector) -> float:
    """The spread of the rewards, without penalties. Those that differ only by rounding do not count as usual."""
    sizes = np.abs(rewards)
    distances = np.abs(rewards - rewards[sizes.argmin()])
    return min(float(np.ptp(rewards)), 2 * _usual(distances[distances > FLOAT_WIDTH * sizes]) or np.inf)


def _usual(sizes: Vector) -> float:
    """The largest size, unless it is far above most of those that are not 0."""
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 0.0
    return float(min(sizes.max(), OUTLYING * np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]))


def _scale(spread: float, sizes: Vector) -> float:
    return max(spread, TYPICAL * float(np.median(sizes)))
