"""Models that only list states and actions, for a `Policy` to refer to."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.experience.logs.transitions import tallied
from bellwright.model import NO_ACTION, Draft, Labels, Model, Rows, assemble
from bellwright.runtime.arrays import Index

MOST_OFFERED = 10_000_000  # pairs: beyond this, a state offers only the actions that the log takes there
NOTE = "This model only lists the states and actions of a log. Use fit to estimate where they lead."


def skeleton(states: Labels, actions: Labels, pair_state: Index, pair_action: Index, terminal: Any = ()) -> Model:
    """A model with these pairs, each of which stays put."""
    rows = Rows.of(np.arange(len(pair_state) + 1), pair_state, np.ones(len(pair_state)))
    draft = Draft(states=states, actions=actions, pair_state=pair_state, pair_action=pair_action, rows=rows)
    draft.terminal, draft.notes = terminal, (NOTE,)
    return assemble(draft)


def log_skeleton(log: Log) -> Model:
    """A model to read a policy against. A state offers every action if the log acts in it, and if they are not many."""
    action = np.full(len(log), NO_ACTION, np.int32) if log.action is None else log.action
    state, action, _ = tallied(np.where(action == NO_ACTION, np.int32(-1), log.state), action)
    acts = np.bincount(state, minlength=len(log.states)) > 0
    if acts.sum() * len(log.actions) <= MOST_OFFERED:
        state, action = np.nonzero(np.repeat(acts[:, None], len(log.actions), axis=1))
    bare = np.flatnonzero(~acts)
    state, action = np.append(state, bare), np.append(action, np.full(len(bare), NO_ACTION))
    return skeleton(log.states, log.actions, state, action, log.terminal)
