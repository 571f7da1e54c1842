"""From a log or from counts to a `Fit`: the estimated model, and how sure each probability is."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bellwright.display.text import counted
from bellwright.experience.arguments import check_confidence
from bellwright.experience.counts import Counts, checked_shape, given_counts, shares
from bellwright.experience.logs.derived import recent, with_history
from bellwright.experience.logs.log import Log, check_endings, check_log, open_endings
from bellwright.experience.markov import MarkovTest, markov_test
from bellwright.model import NO_ACTION, Labels, Model, ModelError, Objective, Policy
from bellwright.model.errors import refuse
from bellwright.model.per_state import mask_over
from bellwright.runtime.arrays import Index, Mask, Vector, owners
from bellwright.runtime.messages import Option

if TYPE_CHECKING:
    import pandas as pd

RARE = 20  # with fewer visits than this, a probability near one half is not known to within 0.2
ESTIMATED = (
    "This model was estimated from counts. Its bounds are numerical, not statistical: they say nothing about sampling "
    "error, and the best policy's value flatters it. To choose a policy from a log, use recommend."
)


class LogNote(str):
    """`ESTIMATED`, with the log's Markov test. As a note, it passes on to whatever is made of the fitted model."""

    markov_test: Callable[[], MarkovTest]

    def __new__(cls, markov_test: Callable[[], MarkovTest]) -> LogNote:
        note = super().__new__(cls, ESTIMATED)
        note.markov_test = markov_test
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        """A model that is handed on must not take the raw log with it."""
        return str, (ESTIMATED,)


def log_note(model: Model) -> LogNote | None:
    return next((note for note in model.notes if isinstance(note, LogNote)), None)


def fit(
    log: Any, *, order: int = 1, prior: float = 0.0, unknown: Literal["drop", "stay"] | None = None, **options: Any
) -> Fit:
    """Estimate a model. The `Fit` has it, with the counts, exact intervals and the logged policy.

    - `log`: a `Log`, or counts of transitions as an array, or as a frame or file in any layout that `from_table` reads.
    - `order`: make the last so many steps the state, which is the remedy when `markov_test` finds memory.
    - `prior`: a count to add to every transition of every pair that was seen.
    - `unknown`: what the model does with a state that is not terminal and was never left. "drop" leaves out the steps
      that lead only to such states. With "stay" they stay put, earn nothing and form the set "unknown". By default a
      fit that has such states gives its counts and intervals, but no `model`.
    - For counts only: `terminal`; for an array `states`, `actions` and `axes` as `from_arrays` takes them; and for a
      table the names of columns and the other keywords by which `from_table` reads it.

    To choose a policy use `recommend`, since solving the fitted model reports luck as value.

    Raises `ModelError` if the counts are negative or are probabilities.
    """
    if not isinstance(prior, Real) or not 0 <= prior < np.inf:
        raise ModelError(f"the prior must be a count, 0 or more, not {prior!r}.")
    if unknown not in (None, "drop", "stay"):
        raise ModelError(f'unknown must be "drop" or "stay", not {unknown!r}.')
    counts = _counts_of(log, order, options)
    counts = counts.without_unknown() if unknown == "drop" else counts
    test = partial(markov_test, log, seed=0, order=order) if isinstance(log, Log) else None
    return Fit(counts, int(order), float(prior), unknown == "stay", test)


def model_for(log: Log, objective: Objective, order: int = 1) -> Model:
    """The fitted model. A state that was never left is an end of the objective's, or is left out."""
    ends = log.terminal
    for name in ("target", "avoid"):
        if (states := getattr(objective, name, None)) is not None:
            ends = ends | mask_over(log.states, states)
    check_endings(log, ends)
    log = replace(log, terminal=log.terminal | (ends & log.dead_ends), may_have_ended=None)
    return fit(log, order=order, unknown="drop").model


def _counts_of(log: Any, order: int, options: dict[str, Any]) -> Counts:
    if not isinstance(log, Log):
        if order != 1:
            raise ModelError("counts hold no history, so " + Option("order") + " needs a log.")
        return given_counts(log, **options)
    if options:
        raise TypeError(f"{', '.join(options)}: only counts take this. For a log, pass it to read_log.")
    # What follows a dead end is left to `unknown`.
    question = open_endings(log, log.terminal | log.dead_ends) if log.may_have_ended is not None else None
    return replace(Counts.of(with_history(check_log(log), order)), open_endings=question)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What was seen, the model that it suggests, and how sure each probability is."""

    _counts: Counts
    order: int = 1  # how many of the last steps make up a state
    prior: float = 0.0  # the count that was added to every transition of every pair that was seen
    _unknown_stay: bool = False
    _markov_test: Callable[[], MarkovTest] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Estimates that are handed on must not take the raw log with them."""
        return vars(self) | {"_markov_test": None}

    @property
    def unknown(self) -> list[Any]:
        """The states that are not terminal, yet were never seen to lead anywhere."""
        return list(self._counts.states.take(np.flatnonzero(self._counts.unknown)).tolist())

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What whoever uses the estimates should be told."""
        notes = list(self._counts.notes)
        if self._counts.open_endings:
            notes.append("No episode was counted as ended: " + self._counts.open_endings)
        if self.unknown:
            note = f"What follows {Labels(self.unknown)} is unknown: no step from there was seen. "
            if self._unknown_stay:
                note += 'In the model such states stay put and earn nothing, and they form the set "unknown". '
            notes.append(note + "If episodes really end there, say so with " + Option("terminal") + ".")
        return tuple(notes)

    @property
    def summary(self) -> str:
        """The fit's size in words."""
        counts = self._counts
        pairs = f" and {counted(len(counts.visits), 'pair')}" if len(counts.actions) else ""
        return f"{counted(len(counts.states), 'state')}{pairs} from {counted(round(counts.seen.sum()), 'step')}"

    @property
    def model(self) -> Model:
        """The estimated model, which has only the pairs that were seen and starts where the episodes do.

        Raises `ModelError` if there are `unknown` states, and `fit` was not told what to do with them, or if the
        log leaves open which of its episodes ended (see `ended` of `read_log`).
        """
        refuse(filter(None, [self._counts.open_endings]))
        if self._counts.unknown.any() and not self._unknown_stay:
            raise ModelError(
                f"a model must say what follows {Labels(self.unknown)}, but no step from there was seen.\n"
                'If episodes end there, say so with terminal=. If they were only cut off, fit with unknown="drop" to '
                'leave out the steps that lead there, or with unknown="stay" to have them stay put and earn nothing.'
            )
        return self._model

    @cached_property
    def logged_policy(self) -> Policy:
        """How often each action was taken in each state."""
        counts, weights = self._counts, np.ones(self._model.n_pairs)
        weights[self._is_seen] = counts.visits / np.bincount(counts.pair_state, counts.visits)[counts.pair_state]
        return Policy.from_weights(self._model, weights)

    @property
    def counts(self) -> pd.DataFrame:
        """A frame of counts, with a row for each pair that was seen and a column for each next state."""
        return self._matrix(_whole_if_possible(self._counts.matrix()))

    @property
    def probabilities(self) -> pd.DataFrame:
        """The estimates, laid out like `counts`."""
        return self._matrix(shares(self._counts.matrix() + self.prior))

    def table(self, confidence: float = 0.95) -> pd.DataFrame:
        """A frame of transitions, with each one's count, estimate, exact interval at `confidence` and mean reward."""
        import pandas as pd

        model, dynamics = self._model, self._model.dynamics
        rows, (lower, upper, _) = dynamics.pair_rows(), self.limits(confidence)
        pair = owners(rows.offsets)
        columns = self._names(dynamics.pair_state[pair], model.pair_action[pair])
        columns |= {"next_state": model.states.take(rows.successors), "count": _whole_if_possible(self._seen)}
        columns |= {"probability": rows.probabilities, "lower": lower, "upper": upper}
        columns |= {name: reward.of_outcomes(rows) for name, reward in model.rewards.items()}
        if model.terminal.any():
            columns["terminal"] = model.terminal[rows.successors]
        return pd.DataFrame(columns)[self._is_seen[pair]].reset_index(drop=True)

    def model_table(self, confidence: float = 0.95) -> pd.DataFrame:
        """`table` with each state's `start_probability`, which `from_table` reads as the model.

        An `unknown` state has no rows, so that reading refuses it until it is declared terminal. Open endings are
        refused as by `model`.
        """
        import pandas as pd

        counts = self._counts
        refuse(filter(None, [counts.open_endings]))
        table = self.table(confidence)
        if counts.start is None:
            return table
        if counts.start[counts.unknown].any():
            message = f"some episodes start where nothing is known to follow, among {Labels(self.unknown)}.\n"
            raise ModelError(
                message + "If they end there, say so with " + Option("terminal") + ". If not, delete them."
            )
        if len(ends := np.flatnonzero(counts.terminal & (counts.start > 0))):
            resting = pd.DataFrame({"state": counts.states.take(ends), "terminal": True})
            table = pd.concat([table.astype({"next_state": object}), resting], ignore_index=True)
        return table.assign(start_probability=counts.start[counts.states.indices(table["state"].tolist())])

    def limits(self, confidence: float = 0.95) -> tuple[Vector, Vector, Vector]:
        """The exact intervals at this `confidence`, as three arrays.

        Two give the lower and the upper limit of each transition of `model`, pair by pair. The third gives each pair's
        upper limit for a transition that it never made.
        """
        dynamics, visits = self._model.dynamics, np.zeros(self._model.n_pairs)
        visits[self._is_seen] = self._counts.visits
        pair, rests = owners(dynamics.pair_rows().offsets), self._counts.terminal[dynamics.pair_state]
        lower, upper = exact_interval(self._seen, visits[pair], confidence)
        return np.maximum(lower, rests[pair]), upper, exact_interval(0 * visits, visits, confidence)[1] * ~rests

    def interval(
        self, state: Hashable, next_state: Hashable, action: Hashable = None, confidence: float = 0.95
    ) -> tuple[float, float]:
        """The exact (Clopper-Pearson) interval of the probability that `state` and `action` lead to `next_state`.

        The transition need not have been seen, and the prior has no part in it. An unknown label is a `ModelError`.
        """
        counts = self._counts
        code = counts.actions.index(action) if len(counts.actions) else NO_ACTION
        pairs = _run_of(counts.pair_state, counts.states.index(state))
        own = _run_of(counts.pair_action[pairs], code)
        row = slice(*counts.entry_pair.searchsorted(np.array([own.start, own.stop], np.int32) + pairs.start))
        hits = counts.seen[row][counts.successors[row] == counts.states.index(next_state)]
        lower, upper = exact_interval(hits.sum(keepdims=True), counts.seen[row].sum(keepdims=True), confidence)
        return float(lower[0]), float(upper[0])

    def rare(self, fewer_than: float = RARE) -> pd.DataFrame:
        """A frame of the pairs that were seen `fewer_than` so many times or never, rarest first."""
        import pandas as pd

        counts = self._counts
        visits = np.zeros(checked_shape(len(counts.states), max(len(counts.actions), 1)))
        visits[counts.pair_state, counts.pair_action] = counts.visits
        visits[counts.terminal] = np.inf
        state, action = np.nonzero(visits < fewer_than)
        table = pd.DataFrame(self._names(state, action) | {"count": _whole_if_possible(visits[state, action])})
        return table.sort_values("count", kind="stable", ignore_index=True)

    def state_after(self, history: Sequence[Any]) -> Any:
        """The model's state after a `history` of `[state, action, state, ...]`, or of states if the log has no actions.

        With an `order` above 1, this is what to look a policy up by.
        """
        key = recent(history, self.order, len(self._counts.actions) > 0)
        position = self._counts.states.find(history[-1])
        return history[-1] if position >= 0 and self._counts.terminal[position] else key

    @cached_property
    def _model(self) -> Model:
        estimated = ESTIMATED if self._markov_test is None else LogNote(self._markov_test)
        return self._counts.model(self.prior, (estimated, *self.notes))

    @cached_property
    def _is_seen(self) -> Mask:
        """Which of the model's pairs are the log's."""
        is_seen: Mask = ~(self._counts.terminal | self._counts.unknown)[self._model.dynamics.pair_state]
        return is_seen

    @cached_property
    def _seen(self) -> Vector:
        """The count of each of the model's transitions."""
        is_seen = self._is_seen[owners(self._model.dynamics.pair_rows().offsets)]
        seen = np.zeros(len(is_seen))
        seen[is_seen] = self._counts.matrix().ravel() if self.prior else self._counts.seen
        return seen

    def _matrix(self, cells: np.ndarray[Any, Any]) -> pd.DataFrame:
        import pandas as pd

        names = self._names(self._counts.pair_state, self._counts.pair_action)
        levels = [pd.Index(labels.tolist(), name=name, tupleize_cols=False) for name, labels in names.items()]
        columns = pd.Index(list(self._counts.states), tupleize_cols=False)
        return pd.DataFrame(cells, levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels), columns)

    def _names(self, state: Index, action: Index) -> dict[str, Any]:
        names = {"state": self._counts.states.take(state)}
        return names | {"action": self._counts.actions.take(action)} if len(self._counts.actions) else names

    def __repr__(self) -> str:
        return "\n".join([f"<Fit of order {self.order}: {self.summary}>", *self.notes])


def exact_interval(hits: Vector, trials: Vector, confidence: float) -> tuple[Vector, Vector]:
    """Clopper and Pearson's interval for each of some binomial probabilities."""
    from scipy.special import betaincinv

    tail, misses = (1 - check_confidence(confidence)) / 2, trials - hits
    lower = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    return lower, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1.0)


def _run_of(ordered: Index, code: int) -> slice:
    """Where a sorted array has this code."""
    return slice(*ordered.searchsorted(np.array([code, code + 1], ordered.dtype)).tolist())


def _whole_if_possible(counts: Vector) -> np.ndarray[Any, Any]:
    return counts if (counts % 1).any() else counts.astype(np.int64)
