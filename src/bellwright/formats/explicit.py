"""What the files of Storm and PRISM have in common: numbered states, each with its choices in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from bellwright.formats.metadata import DEADLOCK, INITIAL, Metadata
from bellwright.model import NO_ACTION, Draft, Labels, ModelError, Rows
from bellwright.model.labels import compact_labels, unused_label
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, mask_of, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.messages import Option

UNNAMED = -1
LISTED_UNREAD = 12  # more would bury the note
CHAIN_ACTIONS = "the names of the chain's actions"

_FULLY_OBSERVED = (
    "This is a POMDP, solved as if its state were fully observed. The values are only a bound: a policy that sees "
    "nothing but the observations may do worse, and cannot follow this one."
)
_UNSUPPORTED = {
    "CTMDP": "a continuous-time decision process (CTMDP)",
    "MA": "a Markov automaton (MA), which runs in continuous time",
    "interval": "an interval model, whose probabilities or rewards are ranges",
    "parametric": "a parametric model, whose probabilities are formulas",
    "game": "a game of several players",
    "LTS": "a labelled transition system (LTS), which has no probabilities",
}
_SYNONYMS = {"MARKOV AUTOMATON": "MA", "IMDP": "interval", "IDTMC": "interval", "IPOMDP": "interval"}
_SYNONYMS |= dict.fromkeys(("SMG", "STPG", "S2PG", "CSG", "TSG"), "game")


def unsupported(path: Path, kind: str) -> ModelError:
    """The refusal of a kind of model, by name."""
    known = _UNSUPPORTED.get(kind) or _UNSUPPORTED.get(_SYNONYMS.get(kind.upper(), kind.upper()))
    return ModelError(
        f"{path}: this is {known or f'a model of the type {kind!r}'}.\nBellwright reads chains "
        "(DTMC or CTMC) and decision processes in discrete time (MDP), with known numbers."
    )


def pomdp_notes(path: Path, fully_observed: bool) -> tuple[str, ...]:
    """Refuse a POMDP, unless the user has asked for the other problem in which the state is seen."""
    if not fully_observed:
        raise ModelError(
            f"{path}: this is a partially observed model (POMDP), which Bellwright does not solve.\n"
            "To solve it as if its state could be seen, pass " + Option("fully_observed", True) + ". That gives only a "
            "bound on its value, which may be far off."
        )
    return (_FULLY_OBSERVED,)


@dataclass(kw_only=True)
class Explicit:
    """A model as a model checker stores it. Its arrays have lengths that agree, and `first_choice` is sound."""

    path: Path
    first_choice: Index  # of each state, and one more
    rows: Rows  # one for each choice
    is_chain: bool
    has_rates: bool = False  # then the rows hold those, and the rewards of states accrue per unit of time
    action_names: list[Hashable]
    choice_name: Index  # a position in `action_names`, or UNNAMED
    sets: dict[str, Mask] = field(default_factory=dict)
    initial: Mask | None = None  # unless it is the set `init`
    state_rewards: dict[str, Vector] = field(default_factory=dict)
    choice_rewards: dict[str, Vector] = field(default_factory=dict)
    branch_rewards: dict[str, Vector] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unread: list[str] = field(default_factory=list)  # what is in the file or beside it, and no part of the model
    locate: Callable[[Index], str] | None = None

    def draft(self, metadata: Metadata | None) -> Draft:
        """The draft of this model, in which a state without a choice stays put, as it does in PRISM."""
        n_states = len(self.first_choice) - 1
        pair_state, position = np.empty((2, self.rows.n_rows), np.int64)
        most, is_stuck = _place_choices(frozen(np.asarray(self.first_choice, np.int64)), pair_state, position)
        if self.is_chain and most > 1:
            state = pair_state[position.argmax()]
            raise ModelError(f"{self.path}: state {state} has several choices, but the model is a chain.")
        stuck = positions(is_stuck)
        nothing = np.zeros(len(stuck))
        pair_state, position = _joined(pair_state, stuck), _joined(position, nothing)
        if self.is_chain:
            actions, pair_action = Labels(0, "action"), np.full(len(pair_state), NO_ACTION)
        elif self.action_names:
            choice_name = _joined(self.choice_name, nothing + UNNAMED)
            actions, pair_action = _actions(self.action_names, choice_name, position, int(most))
        else:
            actions, pair_action = Labels(int(most), "action"), position

        pair_rewards = {name: rewards.take(pair_state) for name, rewards in self.state_rewards.items()}
        pair_rewards, time_rewards = ({}, pair_rewards) if self.has_rates else (pair_rewards, {})
        for name, rewards in self.choice_rewards.items():
            with np.errstate(all="ignore"):
                pair_rewards[name] = pair_rewards.get(name, 0.0) + _joined(rewards, nothing)

        sets, notes, start = dict(self.sets), list(self.notes), None
        if len(stuck):
            sets[DEADLOCK] = sets.get(DEADLOCK, False) | is_stuck
            notes.append(f"States without transitions stay put: {len(stuck):,}, in the set {DEADLOCK!r}.")
        initial = sets.get(INITIAL, False) if self.initial is None else self.initial
        if n_initial := np.count_nonzero(initial):
            start = initial / n_initial
        if n_initial > 1 and not metadata:
            notes.append(f"The start is taken to be uniform over the {n_initial:,} initial states.")
        has_names = self.is_chain and any(name and isinstance(name, str) for name in self.action_names)
        if unread := dict.fromkeys([CHAIN_ACTIONS, *self.unread] if has_names else self.unread):
            more = f"; and {len(unread) - LISTED_UNREAD:,} more" if len(unread) > LISTED_UNREAD else ""
            notes.append(f"Not read: {'; '.join(list(unread)[:LISTED_UNREAD])}{more}.")
        draft = Draft(
            states=Labels(n_states),
            actions=actions,
            pair_state=pair_state,
            pair_action=pair_action,
            rows=self.rows.with_loops(stuck),
            pair_rewards=pair_rewards,
            entry_rewards={name: _joined(rewards, nothing) for name, rewards in self.branch_rewards.items()},
            start=start,
            sets=sets,
            notes=tuple(notes),
            origin=str(self.path),
            locate=self.locate,
            rates=self.has_rates,
            time_rewards=time_rewards,
        )
        draft = _without_idle_loops(draft) if self.has_rates else draft
        return metadata.restore(draft) if metadata else draft


def _without_idle_loops(draft: Draft) -> Draft:
    """The model checkers give a state without rates a loop, which means nothing unless it pays."""
    offsets, successors, rates = draft.rows
    pairs = positions(np.diff(offsets) == 1)
    entries = offsets[pairs]
    is_idle = (successors[entries] == draft.pair_state[pairs]) & (rates[entries] > 0)
    for places, paid in ((pairs, draft.pair_rewards), (entries, draft.entry_rewards)):
        for rewards in paid.values():
            is_idle &= rewards[places] == 0
    return replace(draft, rows=Rows(offsets, successors, np.where(mask_of(entries[is_idle], len(rates)), 0.0, rates)))


def _joined(array: Index, more: Index) -> Index:
    """Without a copy if there is no more."""
    return np.concatenate([array, more.astype(array.dtype)]) if len(more) else array


def _actions(names: list[Hashable], choice_name: Index, position: Index, most: int) -> tuple[Labels, Index]:
    """Labels that differ within each state: an unnamed choice goes by its position, and a second "go" by "go#2".

    No state has more choices than `most`.
    """
    # The codes below `most` are the positions, which a name that is a number shares.
    numbers, code_of = Labels(most, "action"), dict[Hashable, int]()
    codes = [-1 if type(name) is str else numbers.find(name) for name in names]
    for i, name in enumerate(names):
        if codes[i] < 0:
            codes[i] = code_of.setdefault(name, most + len(code_of))
    choice_name = frozen(np.asarray(choice_name, np.int32))
    action, earlier, used = _code_choices(position, choice_name, np.array(codes, np.int32), most + len(code_of))
    labels = [*positions(used[:most]).tolist(), *compress(code_of, used[most:].tolist())]

    repeats = np.flatnonzero(earlier)
    distinct, which = np.unique(action[repeats] * most + earlier[repeats], return_inverse=True)
    action[repeats] = len(labels) + which
    for key in distinct.tolist():
        label = unused_label(f"{labels[key // most]}#{key % most + 1}", code_of)
        code_of[label] = len(labels)
        labels.append(label)
    return compact_labels(labels, "action"), action


@kernel
def _place_choices(first_choice: Index, state_of: Index, position: Index) -> tuple[int, Mask]:
    """Fill in each choice's state and position within it. Return the most choices of a state, and who has none."""
    most, is_stuck = 1, np.empty(len(first_choice) - 1, np.bool_)
    for state in range(len(is_stuck)):
        first, last = first_choice[state], first_choice[state + 1]
        most, is_stuck[state] = max(most, last - first), first == last
        while first < last:
            last -= 1
            state_of[last], position[last] = state, last - first
    return most, is_stuck


@kernel
def _code_choices(position: Index, choice_name: Index, codes: Index, n_codes: int) -> tuple[Index, Index, Mask]:
    """Each choice's rank among the codes in use, how many before it in its state share that, and the codes in use."""
    action, earlier = np.empty(len(choice_name), np.int64), np.empty(len(choice_name), np.int32)
    last_use, rank = np.full(n_codes, -1), np.empty(n_codes, np.int64)
    for pair in range(len(action)):
        code = position[pair] if choice_name[pair] == UNNAMED else codes[choice_name[pair]]
        is_repeat = last_use[code] >= pair - position[pair]
        action[pair], earlier[pair] = code, earlier[last_use[code]] + 1 if is_repeat else 0
        last_use[code] = pair
    n_used = 0
    for code in range(n_codes):
        rank[code], n_used = n_used, n_used + int(last_use[code] >= 0)
    for pair in range(len(action)):
        action[pair] = rank[action[pair]]
    return action, earlier, last_use >= 0
