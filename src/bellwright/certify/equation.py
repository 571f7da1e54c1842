"""What every objective is reduced to: `v = T v`, for an operator whose numbers may be slightly off."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.operators import Backup, Operator
from bellwright.runtime.arrays import Mask, Vector


class InputError(NamedTuple):
    """How far the operator's numbers may be from the exact ones, as when a stochastic policy's actions were mixed."""

    rows: float = 0.0  # each probability, as a share of itself
    rewards: float = 0.0  # the most for any pair
    reward_share: float = 0.0  # each reward, as a share of itself,
    reward_residue: float = 0.0  # and this much more

    def of_each(self, rewards: Vector) -> Vector | None:
        """The error of each of these rewards, unless there is none. One is 0 only if it is exactly 0."""
        if not self.rewards:
            return None
        return np.where(rewards == 0, 0.0, self.reward_share * np.abs(rewards) + self.reward_residue)


EXACT = InputError()


class Equation(NamedTuple):
    """The values that are asked for are `base + v`, for the `v` that solves it exactly."""

    operator: Operator
    error: InputError = EXACT
    zero_states: Callable[[], Mask] | None = None  # those that reach no reward, and so are worth exactly 0
    base: Vector | None = None

    def error_of(self, backup: Backup) -> float:
        """A bound on how far each entry of a backup's image, and residual, is from that of the exact equation."""
        error = self.operator.rounding.of(backup)
        if self.error is EXACT:
            return error
        return error + self.error.rewards + self.error.rows * (backup.extent.span + backup.residual.span)

    def remainder(self, base: Vector) -> Equation | None:
        """The equation of what these values lack, if the operator can be shifted by them.

        Its solution is tiny, and so is its rounding, however large the values or close to 1 the discount.
        """
        assert self.base is None
        if (shifted := self.operator.shifted(base)) is None:
            return None
        operator, error = shifted
        error += self.error.rewards + self.error.rows * operator.space.range(base).span
        return Equation(operator, InputError(self.error.rows, error, 0.0, error), self.zero_states, base)
