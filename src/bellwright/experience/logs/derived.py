"""Logs that are made from another: with recent history as the state, or from some of its episodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.experience.logs.transitions import numbered
from bellwright.model import Labels, ModelError
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Index, Mask, ranges

HIGHEST_ORDER = 50  # far beyond what any log can estimate, and each order costs a pass over it
MOST_REPEATED_ROWS = 50_000_000  # weights that stand for more rows than this would fill the memory
PIECES = 40  # a long episode is cut until the log has about this many parts: more balance better and depend more


def earlier(codes: Index, log: Log) -> Index:
    """For each row the code of the row before it, or -1 at the start of an episode."""
    shifted: Index = np.roll(codes, 1)
    shifted[log.offsets[:-1]] = -1
    return shifted


def with_history(log: Log, order: int) -> Log:
    """The log whose states are the tuples that `recent` makes. Terminal states stay as they are."""
    if check_count(order, "the order") == 1:
        return log
    if order > HIGHEST_ORDER:
        raise ModelError(f"the order may be at most {HIGHEST_ORDER}, not {order}.")
    codes, present = log.state, np.arange(len(log.states))
    names = [name if ends else (name,) for name, ends in zip(log.states, log.terminal, strict=True)]
    for _ in range(int(order) - 1):
        if log.action is not None:
            codes, before, action, _ = numbered(codes, log.action)
            names = [
                () if log.terminal[present[i]] else (*names[i], label)
                for i, label in zip(before.tolist(), log.actions.take(action), strict=True)
            ]
        past = np.where(log.terminal[log.state], -1, earlier(codes, log))
        codes, present, before, _ = numbered(log.state, past)
        names = [
            name if ends else (name,) if i < 0 else (*names[i], name)
            for name, ends, i in zip(log.states.take(present).tolist(), log.terminal[present], before, strict=True)
        ]
    return replace(log, states=Labels.checked(names, len(names)), state=codes, terminal=log.terminal[present])


def recent(history: Sequence[Any], order: int, has_actions: bool) -> Any:
    """The state of this order after a history, which runs state, action, state, ... up to the present state."""
    if not len(history) or (has_actions and len(history) % 2 == 0):
        form = "state, action, state, ..., ending in the present state" if has_actions else "at least one state"
        raise ModelError(f"a history has {form}; this one has {len(history)} items.")
    return history[-1] if order == 1 else tuple(history[-(2 * order - 1 if has_actions else order) :])


def unweighted(log: Log) -> Log:
    """The same log with each episode written out as often as its weight says."""
    if log.weights is None:
        return log
    if (log.weights % 1).any():
        raise ModelError("this needs to know how many episodes were seen, so the weights must be whole numbers.")
    if (total := log.weights @ log.lengths) > MOST_REPEATED_ROWS:
        raise ModelError(f"the weights stand for {total:,.0f} rows, and the limit here is {MOST_REPEATED_ROWS:,}.")
    episodes = np.repeat(np.arange(log.n_episodes), log.weights.astype(np.int64))
    return _slices(log, log.offsets[episodes], log.lengths[episodes])


def sample(log: Log, rows: int, rng: np.random.Generator) -> Log:
    """Episodes drawn at random, up to so many rows in all."""
    if len(log) <= rows:
        return log
    episodes = rng.permutation(log.n_episodes)
    lengths = np.diff(np.minimum(np.cumsum(log.lengths[episodes]), rows), prepend=0)
    return _slices(log, log.offsets[episodes][lengths > 0], lengths[lengths > 0])


def random_half(log: Log, rng: np.random.Generator) -> Mask:
    """About half of the rows. Episodes stay whole, but for those that are a large part of the log."""
    longest = max(len(log) // PIECES, 1) * (2 if log.n_episodes >= PIECES else 1)
    cuts = [np.arange(log.offsets[e], log.offsets[e + 1], longest) for e in np.flatnonzero(log.lengths > longest)]
    sizes = np.diff(np.unique(np.concatenate([log.offsets, *cuts]))) if cuts else log.lengths
    # An episode's length is an outcome, so balancing the halves by it would give both the same luck.
    return np.repeat(rng.permutation(len(sizes)) % 2 == 0, sizes)


def _slices(log: Log, first_rows: Index, lengths: Index) -> Log:
    """A log without weights whose episodes are these runs of rows."""
    offsets, rows = np.append(0, np.cumsum(lengths)), ranges(first_rows, lengths)
    columns = {"state": log.state, "action": log.action, "reward": log.reward, "time": log.time}
    taken: dict[str, Any] = {name: column[rows] for name, column in columns.items() if column is not None}
    return replace(log, offsets=offsets, weights=None, may_have_ended=None, **taken)
