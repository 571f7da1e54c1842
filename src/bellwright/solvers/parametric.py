"""Parametric policy iteration: every best policy along a line of rewards `base + p * direction`.

Under one policy, each pair's advantage is a line in `p`. The policy stays best until the first of these lines crosses
0, and then that pair takes over in its state. This changes one row of the policy's equations, so their inverse is
updated rather than worked out again (Gass and Saaty's parametric simplex method).

The equations are `g + h = r + discount * P h`, with `h` at 0 in the first state and `g` in its place among the
unknowns. They stay well conditioned as the discount nears 1, and at 1 they are those of a unichain's gain and bias.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector, frozen, positions, sums_by
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.driver import Run

MOST_STATES = 2000  # the dense inverse of a larger model takes seconds
PENDING_UPDATES = 32  # are applied in one matrix product: more make each pivot slower, and fewer each product
DRIFT = 256  # roundings: a residual beyond this is refined away at once
SINGULAR = 1e-12  # a pivot that shrinks the determinant by this much has made a second closed class
LEVEL, SLOPE = 0, 1  # the two rows of every array of lines


class Piece(NamedTuple):
    """A policy that is best from `low` until the next piece begins."""

    low: float
    choice: Index
    lines: Vector  # the level and the slope of each state's value, or without a discount of its gain
    noise: Vector  # about how far those two may be off

    def error(self, parameter: float, discount: float) -> float:
        """About how far the values may be off, with their common part."""
        return float(_at(self.noise, abs(parameter))) / (1 - discount if discount < 1 else 1)

    def values(self, parameter: float) -> Vector:
        values: Vector = self.lines[LEVEL] + parameter * self.lines[SLOPE]
        values[np.abs(values) <= _at(self.noise, abs(parameter))] = 0  # as in a terminal state
        return values


class IllConditioned(Exception):
    """Rounding is too coarse for the policy's equations, or without a discount it has several closed classes."""


def pieces_between(
    bellman: CpuBellman, direction: Vector, choice: Index, between: tuple[float, float], most_pivots: int, run: Run
) -> list[Piece] | None:
    """The best policies in order, from one that is about best at the lower end. `bellman` has the rewards at 0.

    None if that takes too many pivots or too long, or if the equations are ill-conditioned.
    """
    parameter, high = between
    pieces: list[Piece] = []
    try:
        basis = Basis(bellman, direction, choice, high - parameter)
        for _ in range(most_pivots + 1):
            pair, crossing = basis.next_pivot(parameter, high)
            if crossing > parameter and (not pieces or basis.is_steeper_than(pieces[-1])):
                pieces.append(basis.piece(parameter, pieces[-1].choice if pieces else choice))
            if pair is None:
                return pieces
            if not run.seconds_left():
                break
            parameter = crossing
            basis.pivot(pair)
    except IllConditioned:
        pass
    return None


class Basis:
    """A policy with its advantages. These are worked out from the model after each pivot, so they check the inverse."""

    _advantages: Vector  # a line for each pair. Those of the policy's own are the residuals of its equations
    _noise: Vector  # about how far their levels and slopes may be off

    def __init__(self, bellman: CpuBellman, direction: Vector, choice: Index, width: float) -> None:
        self._bellman, self._rewards, self._choice = bellman, np.stack([bellman.rewards, direction]), choice.copy()
        steepest, sizes = float(np.abs(direction).max()), np.abs(bellman.rewards[bellman.rewards != 0])
        usual = min(width * steepest, float(np.median(sizes))) if len(sizes) else 0.0
        self._most_noise = RELATIVE_WIDTH * np.array([usual, steepest])
        matrix = np.identity(len(choice)) - bellman.discount * np.array([self._row(pair) for pair in choice.tolist()])
        matrix[:, 0] = 1
        self._inverse = UpdatedInverse(matrix)
        self._unknowns = self._inverse.solve(self._rewards[:, choice])
        self._look_ahead()

    def next_pivot(self, parameter: float, high: float) -> tuple[int | None, float]:
        """The first pair to overtake the policy from here up to `high`, if any, and where it does."""
        now, noise = _at(self._advantages, parameter), _at(self._noise, abs(parameter))
        if now.max() > noise:
            return int(now.argmax()), parameter
        level, slope = self._advantages
        rising = positions((_at(self._advantages, high) > _at(self._noise, abs(high))) & (slope > self._noise[SLOPE]))
        if not len(rising):
            return None, high
        tied = rising[now[rising] >= -noise]
        if len(tied):
            return int(tied[slope[tied].argmax()]), parameter
        crossings = -level[rising] / slope[rising]
        return int(rising[crossings.argmin()]), float(crossings.min())

    def pivot(self, pair: int) -> None:
        """Take this pair in its state."""
        state = int(self._bellman.dynamics.pair_state[pair])
        change = self._bellman.discount * (self._row(int(self._choice[state])) - self._row(pair))
        change[0] = 0
        self._unknowns += np.outer(self._advantages[:, pair], self._inverse.add_to_row(state, change))
        self._choice[state] = pair
        self._look_ahead()

    def is_steeper_than(self, piece: Piece) -> bool:
        """Without a discount, a change in a state that is left for good leaves the gain as it was."""
        rise = self._unknowns[SLOPE, 0] - piece.lines[SLOPE, 0]
        return self._bellman.discount < 1 or bool(rise > self._noise[SLOPE] + piece.noise[SLOPE])

    def piece(self, low: float, incumbent: Index) -> Piece:
        """The policy from here on, with the incumbent's actions where they stay as good."""
        discount, gain = self._bellman.discount, self._unknowns[:, :1]
        is_tied = (np.abs(self._advantages[:, incumbent]) <= self._noise[:, None]).all(axis=0)
        choice = frozen(np.where(is_tied, incumbent, self._choice))
        if discount == 1:
            return Piece(low, choice, np.repeat(gain, len(choice), axis=1), self._noise)
        return Piece(low, choice, self._relative_values() + gain / (1 - discount), self._noise)

    def _look_ahead(self) -> None:
        residual, rounding = self._update_advantages()
        if (residual > DRIFT * rounding).any():
            self._unknowns += self._inverse.solve(self._advantages[:, self._choice])
            residual, rounding = self._update_advantages()
        self._noise = 4 * self._inverse.norm * (residual + rounding)
        if not (self._noise <= self._most_noise).all():
            raise IllConditioned

    def _update_advantages(self) -> tuple[Vector, Vector]:
        """Returns the largest residual of the levels and of the slopes, and one rounding of the largest of each."""
        bellman, relative = self._bellman, self._relative_values()
        ahead = bellman.discount * np.array([bellman.expect(line) for line in relative])
        here = (relative + self._unknowns[:, :1]).take(bellman.dynamics.pair_state, axis=1)
        self._advantages = self._rewards + ahead - here
        residual = np.abs(self._advantages.take(self._choice, axis=1)).max(axis=1)
        return residual, UNIT_ROUNDOFF * np.abs(self._unknowns).max(axis=1)

    def _relative_values(self) -> Vector:
        relative = self._unknowns.copy()
        relative[:, 0] = 0
        return relative

    def _row(self, pair: int) -> Vector:
        dynamics = self._bellman.dynamics
        rows, row = dynamics.rows, dynamics.pair_row[pair]
        entries = slice(rows.offsets[row], rows.offsets[row + 1])
        return sums_by(rows.successors[entries], rows.probabilities[entries], dynamics.n_states)


class UpdatedInverse:
    """The inverse of a matrix whose rows change: `dense - columns.T @ rows`, by Sherman and Morrison's formula."""

    norm: float  # about the largest sum of the sizes in a row

    def __init__(self, matrix: Vector) -> None:
        try:
            self._dense = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            raise IllConditioned from None
        self._columns, self._rows = np.zeros((2, PENDING_UPDATES, len(matrix)))
        self._pending = 0
        self._apply_pending()

    def solve(self, sides: Vector) -> Vector:
        """A solution for each row of right-hand sides."""
        self._apply_pending()
        solutions: Vector = sides @ self._dense.T
        return solutions

    def add_to_row(self, index: int, change: Vector) -> Vector:
        """Change that row of the matrix, and return that column of the new inverse."""
        if self._pending == PENDING_UPDATES:
            self._apply_pending()
        columns, rows, changed = self._columns[: self._pending], self._rows[: self._pending], positions(change != 0)
        column: Vector = self._dense[:, index] - rows[:, index] @ columns
        row = change[changed] @ self._dense[changed] - (columns @ change) @ rows
        if not abs(1 + row[index]) > SINGULAR:
            raise IllConditioned
        column /= 1 + row[index]
        self._columns[self._pending], self._rows[self._pending] = column, row
        self._pending += 1
        self.norm = max(self.norm, float(np.abs(column).max() * np.abs(row).sum()))
        return column

    def _apply_pending(self) -> None:
        if self._pending:
            self._dense -= self._columns[: self._pending].T @ self._rows[: self._pending]
        self._pending, self.norm = 0, float(np.linalg.norm(self._dense, np.inf))


def _at(lines: Vector, parameter: float) -> Vector:
    at: Vector = lines[LEVEL] + parameter * lines[SLOPE]
    return at
