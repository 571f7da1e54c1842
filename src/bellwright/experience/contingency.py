"""Whether the next state is independent of one feature of the history, within each state and action."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.experience.arguments import key_of
from bellwright.experience.logs.transitions import Transitions, tallied
from bellwright.experience.simulation.sampler import HALF, scaled
from bellwright.runtime.arrays import Index, Vector, mask_of, offsets_of, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.splitmix import Bits, random_bits
from bellwright.runtime.threads import balanced_blocks, in_parallel

AMPLE = 25  # where every cell expects this many steps, shuffling would only reproduce the chi-square law
SHUFFLED_STEPS = 10_000_000  # the work spent on shuffles, which sets their number within the limits below
FEWEST_SHUFFLES, MOST_SHUFFLES = 20, 1999
RANKED_SHUFFLES = 499  # with fewer than this a rank is too coarse, and a curve is fitted to their mean and variance


class GTest(NamedTuple):
    """The likelihood-ratio statistic G beside what chance gives."""

    p_value: float
    excess: Vector  # for each pair, G less its mean under chance
    variance: Vector  # for each pair, the variance of G under chance


@dataclass(frozen=True, eq=False)
class Contingency:
    """For each pair, a sparse table of counts. A group is one of its rows, and a transition one of its columns."""

    transitions: Transitions
    cell_count: Index
    cell_entry: Index
    cell_group: Index
    group_pair: Index
    group_feature: Index

    @classmethod
    def of(cls, transitions: Transitions, feature: Index) -> Contingency:
        """Steps whose feature is -1 are left out."""
        features, entries, counts = tallied(np.where(transitions.entry < 0, np.int32(-1), feature), transitions.entry)
        pairs = transitions.entry_pair[entries]
        opens = (np.diff(features, prepend=-1) != 0) | (np.diff(pairs, prepend=-1) != 0)
        return cls(transitions, counts, entries, np.cumsum(opens, dtype=np.int32) - 1, pairs[opens], features[opens])

    @cached_property
    def group_count(self) -> Vector:
        return sums_by(self.cell_group, self.cell_count, len(self.group_pair))

    @cached_property
    def entry_count(self) -> Vector:
        return sums_by(self.cell_entry, self.cell_count, len(self.transitions.successors))

    @cached_property
    def pair_count(self) -> Vector:
        return self._over_groups(self.group_count)

    @cached_property
    def freedom(self) -> Vector:
        """The degrees of freedom of each table."""
        return np.maximum(self._over_groups(None) - 1, 0) * (self._over_entries(self.entry_count > 0) - 1)

    @cached_property
    def g(self) -> Vector:
        """The likelihood-ratio statistic of each table."""
        return np.where(self.freedom > 0, 2 * (self._over_cells(_x_log_x(self.cell_count)) - self._margins), 0.0)

    def expected(self, cells: Index | slice = slice(None)) -> Vector:
        """What the counts of these cells would be if the feature told nothing."""
        group = self.cell_group[cells]
        shares = self.entry_count[self.cell_entry[cells]] / self.pair_count[self.group_pair[group]]
        expected: Vector = self.group_count[group] * shares
        return expected

    def pearson(self) -> float:
        """Pearson's statistic, summed over the tables."""
        return max(float((self.cell_count.astype(np.float64) ** 2 / self.expected()).sum() - self.pair_count.sum()), 0)

    def compare(self, rng: np.random.Generator) -> GTest:
        """Compare G with its law when each pair's next states are dealt out among its steps at random."""
        from scipy.special import fdtrc

        is_ample = (self.freedom > 0) & (self._least_expected() >= AMPLE)
        shuffled = np.flatnonzero((self.freedom > 0) & ~is_ample)
        work = max(self.pair_count[shuffled].sum(), 1)
        draws = int(np.clip(SHUFFLED_STEPS // work, FEWEST_SHUFFLES, MOST_SHUFFLES))
        mean, variance = np.zeros((2, len(self.g)))
        totals, mean[shuffled], variance[shuffled] = self._shuffle(shuffled, draws, key_of(rng))
        if is_ample.any():
            freedom = self.freedom[is_ample].sum()
            mean[is_ample] = self.freedom[is_ample] + self._williams_excess(is_ample)
            variance[is_ample] = 2 * mean[is_ample] ** 2 / self.freedom[is_ample]
            totals += rng.chisquare(freedom, draws) * (mean[is_ample].sum() / freedom)

        g, rounding = self.g.sum(), 1e-12 * _x_log_x(self.pair_count).sum()
        as_large = int((totals >= g - rounding).sum())
        p_value = (1 + as_large) / (1 + draws)
        if variance.sum() > rounding**2 and (draws < RANKED_SHUFFLES or not as_large):
            # G over the mean of its shuffles is a ratio of two scaled chi-squares, which allows for their being few.
            shape = 2 * mean.sum() ** 2 / variance.sum()
            tail = float(fdtrc(shape, shape * draws, max(g, 0) / mean.sum()))
            p_value = tail if draws < RANKED_SHUFFLES else min(p_value, tail)
        return GTest(p_value, self.g - mean, variance)

    def _shuffle(self, pairs: Index, draws: int, key: Bits) -> tuple[Vector, Vector, Vector]:
        """The sum of these tables' G in each shuffle, and the mean and variance of each table's."""
        if not len(pairs):
            return np.zeros(draws), np.zeros(0), np.zeros(0)
        is_chosen = mask_of(pairs, len(self.g))
        groups = np.flatnonzero(is_chosen[self.group_pair])
        groups = groups[np.argsort(self.group_pair[groups], kind="stable")]
        entries = np.flatnonzero(is_chosen[self.transitions.entry_pair] & (self.entry_count > 0))
        margins = [
            (np.append(owner.searchsorted(pairs), len(owner)), counts.astype(np.int64))
            for owner, counts in (
                (self.group_pair[groups], self.group_count[groups]),
                (self.transitions.entry_pair[entries], self.entry_count[entries]),
            )
        ]
        work = offsets_of(self.pair_count[pairs].astype(np.int64) * draws)
        x_log_x = _x_log_x(np.arange(margins[1][1].max() + 1))
        moments = np.zeros((2, len(pairs)))
        run = _shuffle.for_work(5 * int(work[-1]))
        arguments = *margins[0], *margins[1], self._margins[pairs], x_log_x, draws, key, moments
        return np.sum(in_parallel(run, balanced_blocks(work), *arguments), axis=0), moments[0], moments[1]

    @cached_property
    def _margins(self) -> Vector:
        groups, entries = self._over_groups(_x_log_x(self.group_count)), self._over_entries(_x_log_x(self.entry_count))
        return groups + entries - _x_log_x(self.pair_count)

    def _least_expected(self) -> Vector:
        least = np.full((2, len(self.g)), np.inf)
        np.minimum.at(least[0], self.group_pair, self.group_count)
        np.minimum.at(least[1], self.transitions.entry_pair, np.where(self.entry_count > 0, self.entry_count, np.inf))
        expected: Vector = least.prod(0) / np.maximum(self.pair_count, 1)
        return expected

    def _williams_excess(self, pairs: Index) -> Vector:
        """How far the mean of G lies above its degrees of freedom, which adds up over many tables."""
        rows = self._over_groups(1 / self.group_count)[pairs]
        columns = self._over_entries((self.entry_count > 0) / np.maximum(self.entry_count, 1))[pairs]
        count: Vector = self.pair_count[pairs]
        return (count * rows - 1) * (count * columns - 1) / (6 * count)

    def _over_cells(self, numbers: Vector) -> Vector:
        return self._over_groups(sums_by(self.cell_group, numbers, len(self.group_pair)))

    def _over_groups(self, numbers: Vector | None) -> Vector:
        return sums_by(self.group_pair, numbers, len(self.transitions.pair_state))

    def _over_entries(self, numbers: Index) -> Vector:
        return sums_by(self.transitions.entry_pair, numbers, len(self.transitions.pair_state))


def _x_log_x(counts: Index) -> Vector:
    product: Vector = counts * np.log(np.maximum(counts, 1))
    return product


@kernel
def _shuffle(
    start: int,
    stop: int,
    first_group: Index,
    group_count: Index,
    first_entry: Index,
    entry_count: Index,
    margins: Vector,
    x_log_x: Vector,
    draws: int,
    key: Bits,
    moments: Vector,
) -> Vector:
    """Deal each table's next states out to its groups. The largest group takes what is left, without any draws."""
    totals = np.zeros(draws)
    for table in range(start, stop):
        columns, groups = entry_count[first_entry[table] : first_entry[table + 1]], first_group[table]
        size, largest = 0, groups
        for group in range(groups, first_group[table + 1]):
            size += group_count[group]
            largest = group if group_count[group] > group_count[largest] else largest
        deck, dealt = np.empty(size, np.uint32), 0
        for column in range(len(columns)):
            deck[dealt : dealt + columns[column]] = column
            dealt += columns[column]
        hand, left = np.zeros(len(columns), np.int64), np.empty(len(columns), np.int64)
        stream, mean, squares = random_bits(key, table), 0.0, 0.0
        for draw in range(draws):
            dealt, total = 0, 0.0
            for column in range(len(columns)):
                left[column] = columns[column]
            for group in range(groups, first_group[table + 1]):
                count = 0 if group == largest else group_count[group]
                for i in range(dealt, dealt + count):
                    j = np.uint64(i) + (scaled(random_bits(stream, draw * size + i), size - i) >> HALF)
                    card = deck[j]
                    deck[j], deck[np.uint64(i)] = deck[np.uint64(i)], card
                    hand[card] += 1
                for k in range(min(count, len(columns))):
                    card = deck[np.uint64(dealt + k)] if count < len(columns) else np.uint32(k)
                    total += x_log_x[np.uint64(hand[card])]
                    left[card] -= hand[card]
                    hand[card] = 0
                dealt += count
            for column in range(len(columns)):
                total += x_log_x[np.uint64(left[column])]
            g = 2 * (total - margins[table])
            totals[draw] += g
            squares += (g - mean) ** 2 * draw / (draw + 1)
            mean += (g - mean) / (draw + 1)
        moments[0, table], moments[1, table] = mean, squares / (draws - 1)
    return totals
