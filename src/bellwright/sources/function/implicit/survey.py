"""One pass over all rows, which checks each and keeps none."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from bellwright.model import NO_ACTION, Draft, Model, ModelError, Reward, Rows, assemble
from bellwright.model.assemble import rescaling_notes
from bellwright.model.outline import PairsOnly
from bellwright.runtime.arrays import Index, Vector, mask_of, offsets_of, owners
from bellwright.runtime.memory import Growing
from bellwright.runtime.threads import in_parallel
from bellwright.sources.function import merging
from bellwright.sources.function.functions import Block, Functions, Outcomes, Search
from bellwright.sources.function.implicit.facts import Facts, Tallied
from bellwright.sources.function.implicit.pairs import Pairs, Runs
from bellwright.sources.function.implicit.table import Table
from bellwright.sources.function.interpreter import describe
from bellwright.sources.function.store import Rewards
from bellwright.sources.function.unmoved import Unmoved


class _Seen(NamedTuple):
    """What is kept of some consecutive states."""

    facts: Facts
    runs: Runs
    tallied: Tallied
    is_compiled: bool


class Survey:
    """Takes the blocks of a search in order, as a `Store` does.

    It keeps each state's actions and a hash of its outcomes. Rows after a decision are few, and are kept too.
    """

    has_dropped_outcomes = False
    table: Table  # once the model is made

    def __init__(self, functions: Functions, search: Search) -> None:
        self._unmoved = Unmoved(functions, search)
        self.functions, self.search, self.explored, self.n_pairs = functions, search, 0, 0
        self.facts = self.row_facts = Facts()
        self.rewards: tuple[str, ...] = ()  # the names, in the order of the columns that were hashed
        self.row_rewards = Rewards()
        self._runs = [Growing(np.int32) for _ in Runs._fields]
        self._digests, self._row_lengths, self._is_compiled = Growing(np.uint64), Growing(np.float32), Growing(np.bool_)
        self._rows = Growing(np.int32), Growing(np.int32), Growing(np.float64)
        self.folding, self._unfolded = None, 0  # the states before the latter go through records
        if functions.can_fold and (compiled := search.recall()):
            from bellwright.sources.function.implicit.folding import Folding

            self.folding, self.rewards = Folding(compiled), compiled.program.rewards

    def skim(self) -> bool:
        """Take the next states without their outcomes, unless anything about them needs a closer look."""
        if self.folding is None or self.explored < self._unfolded:
            return False
        search = self.folding.search
        self._unfolded, offers = search.offers()
        runs = offers and Runs.of(offers)
        tallied = runs and self.folding.tallies(self.explored, runs.pairs())
        facts = tallied and tallied.facts(self.rewards, normalize=False)
        # A row without outcomes has the sum 0, so it too leaves no facts.
        if runs is None or tallied is None or facts is None:
            return False
        self._keep(_Seen(facts, runs, tallied, is_compiled=True))
        search.skip(self.explored, int(runs.counts.sum()), facts.outcomes)
        return True

    def add(self, blocks: Sequence[Block]) -> None:
        self._unmoved.check(self.explored, blocks)
        self.rewards = tuple(dict.fromkeys([*self.rewards, *(name for one in blocks for name in one.outcomes.rewards)]))
        seen = in_parallel(lambda i, _: self._seen(blocks[i]), [(i, i + 1) for i in range(len(blocks))])
        for block, one in zip(blocks, seen, strict=True):
            if len(block.counts):
                self._keep(one or self._refuse(block))
            if len(block.rows.records):
                self._add_rows(block.rows)

    def _keep(self, seen: _Seen) -> None:
        counts = seen.runs.counts
        self.facts = self.facts.joined(seen.facts)
        self.explored, self.n_pairs = self.explored + len(counts), self.n_pairs + int(counts.sum())
        parts = *seen.runs, seen.tallied.digests, seen.tallied.outcomes / counts, np.full(len(counts), seen.is_compiled)
        for column, part in zip((*self._runs, self._digests, self._row_lengths, self._is_compiled), parts, strict=True):
            column.extend([part])

    def model(self, unnamed: str, costs: Collection[str] | None) -> Model:
        """The outline of the model, which has nothing by pair. With `costs=None`, all rewards are costs."""
        table = self.table = Table(self, unnamed)
        rewards = {name: Reward(np.zeros(0), None, costs is None or name in costs) for name in table.rewards}
        pairs, notes = (
            PairsOnly(table.pairs.first_pair, ""),
            rescaling_notes(self.facts.rescaled + self.row_facts.rescaled),
        )
        return Model(table.states, table.actions, pairs, np.zeros(0, np.int32), rewards, table.terminal, notes=notes)

    def results(self) -> tuple[Pairs, Index, Index, Vector, Index]:
        """The pairs, and for each state whether it is terminal, its hash, its rows' length and how it was called."""
        pairs = Runs(*(one.array() for one in self._runs)).pairs()
        terminal = pairs.run_action[pairs.first_run[:-1]] == NO_ACTION
        return pairs, terminal, self._digests.array(), self._row_lengths.array(), self._is_compiled.array()

    def rows(self) -> Rows:
        """Those of the states after a decision."""
        lengths, successors, probabilities = (column.array() for column in self._rows)
        return Rows.of(offsets_of(lengths), successors, probabilities)

    def _seen(self, block: Block) -> _Seen | None:
        """None if it has a fault, or no states."""
        if not len(block.counts):
            return None
        outcomes = block.outcomes.with_rewards(self.rewards)
        runs, tallied = Runs.of(block.offers), Tallied.of(block.counts, outcomes)
        facts = tallied.facts(self.rewards, outcomes, normalize=self.functions.normalize)
        return runs and facts and _Seen(facts, runs, tallied, block.is_compiled)

    def _add_rows(self, outcomes: Outcomes) -> None:
        merged = merging.by_successor(outcomes, normalize=self.functions.normalize)
        tallied = Tallied.of(np.array([merged.rows.n_rows]), outcomes)
        if (facts := tallied.facts(outcomes.rewards, outcomes, normalize=self.functions.normalize)) is None:
            sums = merged.rows.sums(merged.rows.probabilities)
            is_finite = np.isfinite(sum(merged.rewards.values(), np.zeros(len(sums))))
            row = int(np.abs(sums - 1).argmax() if is_finite.all() else is_finite.argmin())
            call = describe("step", self.search.decided.labels("state")[len(self._rows[0]) + row])
            fault = (
                f"probabilities that sum to {sums[row]:.7g}, not 1" if is_finite[row] else "a reward that is not finite"
            )
            raise ModelError(f"{call} gave {fault}.")
        self.row_facts = self.row_facts.joined(facts)
        for column, part in zip(self._rows, (np.diff(merged.rows.offsets), *merged.rows[1:]), strict=True):
            column.extend([part])
        self.row_rewards.extend([merged.rewards], [merged.rows.n_rows])

    def _refuse(self, block: Block) -> NoReturn:
        """Have `assemble` name the fault, in the words that it has for a stored model."""
        states, decides = self.search.states.labels("state"), self.functions.after is not None
        pair_state = self.explored + owners(offsets_of(block.counts))
        rows, rewards, *_ = merging.by_successor(block.outcomes, normalize=self.functions.normalize)
        draft = Draft(
            states=states,
            actions=self.search.actions.labels("action"),
            pair_state=pair_state,
            pair_action=block.actions,
            rows=rows._replace(successors=pair_state) if decides else rows,
            pair_rewards={name or "reward": one for name, one in rewards.items()},
            terminal=~mask_of(pair_state, len(states)),
        )
        assemble(draft, normalize=self.functions.normalize)
        raise ModelError(f"the rewards of the states from {states[self.explored]!r} on are too large to add up.")
