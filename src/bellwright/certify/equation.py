"""What every objective is reduced to: `v = T v`, for an operator whose numbers may be slightly off."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.certify.residuals import Residuals, Terms
from bellwright.model import Dynamics
from bellwright.operators import Backup, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.runtime.threads import gather


class InputError(NamedTuple):
    """How far the operator's numbers may be from the exact ones, as when a stochastic policy's actions were mixed.

    A probability is 0 only if it is exactly 0. So is a reward, unless `per_pair` gives it an error.
    """

    rows: float = 0.0  # each probability, as a share of itself
    rewards: float = 0.0  # the most for any pair
    reward_share: float = 0.0  # each reward, as a share of itself,
    reward_residue: float = 0.0  # and this much more
    per_pair: Vector | None = None  # each reward, more closely

    @classmethod
    def of_pairs(cls, rows: float, per_pair: Vector | None) -> InputError:
        """From the error of each pair's reward, if they have any."""
        if per_pair is None:
            return cls(rows)
        most = float(per_pair.max())
        return cls(rows, most, 0.0, most, per_pair)

    @property
    def is_exact(self) -> bool:
        return not (self.rows or self.rewards)

    def of_each(self, rewards: Vector) -> Vector | None:
        """The error of each of the operator's rewards, unless there is none."""
        if not self.rewards:
            return None
        if self.per_pair is not None:
            return self.per_pair
        return np.where(rewards == 0, 0.0, self.reward_share * np.abs(rewards) + self.reward_residue)

    def signs(self, rewards: Vector) -> tuple[Mask, Mask]:
        """Which of the exact rewards may be above 0, and which below. Any that is neither is exactly 0."""
        if (errors := self.of_each(rewards)) is None:
            return rewards > 0, rewards < 0
        is_unclear = (errors > 0) & (np.abs(rewards) <= errors)
        return (rewards > 0) | is_unclear, (rewards < 0) | is_unclear

    def take(self, pairs: Index) -> InputError:
        """That of an operator which has only these pairs."""
        return self if self.per_pair is None else InputError.of_pairs(self.rows, gather(self.per_pair, pairs))


EXACT = InputError()


class Equation(NamedTuple):
    """The values that are asked for are `base + v`, for the `v` that solves it exactly."""

    operator: Operator
    error: InputError = EXACT
    zero_states: Callable[[], Mask] | None = None  # those that reach no reward, and so are worth exactly 0
    base: Vector | None = None

    @classmethod
    def undiscounted(cls, dynamics: Dynamics, rewards: Vector, error: InputError) -> Equation:
        """`v = max(r + P v)`, in main memory, where the proofs for it run whatever the device."""
        return cls(CpuBellman(dynamics, rewards, 1.0), error)

    def error_of(self, backup: Backup) -> float:
        """A bound on how far each entry of a backup's image, and residual, is from that of the exact equation."""
        error = self.operator.rounding.of(backup)
        if self.error is EXACT:
            return error
        return error + self.error.rewards + self.error.rows * (backup.extent.span + backup.residual.span)

    def remainder(self, base: Vector) -> Equation | None:
        """The equation of what these values lack, if the operator can be shifted by them: iterative refinement.

        Its solution is tiny, and so is its rounding, however large the values or close to 1 the discount. One error
        serves all pairs, which takes no more of an operator than a discounted proof does.
        """
        assert self.base is None
        if (shifted := self.operator.shifted(base)) is None:
            return None
        operator, error = shifted
        error += self.error.rewards + self.error.rows * operator.space.range(base).span
        return Equation(operator, InputError(self.error.rows, error, 0.0, error), self.zero_states, base)

    # The rest is for undiscounted equations. No discount damps their errors, so each pair keeps its own.

    @property
    def stored(self) -> CpuBellman:
        explicit = self.operator.explicit
        assert explicit is not None
        return explicit

    @property
    def dynamics(self) -> Dynamics:
        return self.stored.dynamics

    @property
    def rewards(self) -> Vector:
        return self.stored.rewards

    @property
    def reward_errors(self) -> Vector | None:
        return self.error.of_each(self.rewards)

    @property
    def is_chain(self) -> bool:
        return self.stored.is_chain

    @property
    def visit_error(self) -> float:
        """By what share the error of the rows can change any policy's expected visits to a state.

        That does not grow with the number of steps: see the lemma in docs/elimination.md.
        """
        return math.expm1(4.1 * self.dynamics.n_states * self.error.rows)

    def with_rewards(self, rewards: Vector, errors: Vector | None = None) -> Equation:
        """The same rows, with their error, and other rewards."""
        return Equation(self.stored.with_rewards(rewards), InputError.of_pairs(self.error.rows, errors))

    def with_pairs(self, pairs: Index, dynamics: Dynamics) -> Equation:
        """That of other dynamics, whose pairs have the rewards and probabilities of these."""
        return Equation.undiscounted(dynamics, gather(self.rewards, pairs), self.error.take(pairs))

    def is_policy(self, choice: Index) -> bool:
        """Whether these are one pair of each state."""
        first_pair = self.dynamics.first_pair
        return bool(((first_pair[:-1] <= choice) & (choice < first_pair[1:])).all())

    def residuals(self, values: Vector) -> Residuals:
        """`r + P v - v` for each pair of the exact equation."""
        return self._terms().residuals(values)

    def is_superharmonic(self, values: Vector) -> bool:
        """Whether `r + P v < v` is proven for every pair but the sink's."""
        return self._terms().are_all_negative(values)

    def remainder_by_pair(self, base: Vector, *, precisely: bool = True) -> Equation:
        """The `remainder` with an error for each pair. `precisely` takes its rewards in twice the precision."""
        assert self.base is None
        rewards, errors, *_ = self.residuals(base)
        if precisely and self.error.is_exact:
            finer = self.stored.advantages(base)
            finer_errors = 4 * UNIT_ROUNDOFF * np.abs(finer) + self.stored.advantage_rounding(np.abs(base).max())
            rewards, errors = np.where(finer_errors < errors, finer, rewards), np.fmin(finer_errors, errors)
        return self.with_rewards(rewards, errors)._replace(base=base)

    def _terms(self) -> Terms:
        return Terms.of(self.dynamics, self.rewards, self.error.rows, self.reward_errors)
