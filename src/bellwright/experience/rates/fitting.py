"""From a log with times to a `RateFit`: the model in continuous time, and how sure each rate is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bellwright.display.text import counted
from bellwright.experience.arguments import check_confidence
from bellwright.experience.logs.log import Log, check_log, start_of_log
from bellwright.experience.logs.spacing import UNEVEN
from bellwright.experience.logs.transitions import numbered
from bellwright.experience.rates.panel import Panel
from bellwright.experience.rates.steps import Steps, what_was_observed
from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError, Rows, assemble
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, offsets_of, positions, sums_by
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.tables import match_labels
from bellwright.tables.account import several

if TYPE_CHECKING:
    import pandas as pd

MOST_STATES, MOST_RATES = 100, 500  # from visits, where each rate costs two more passes with dense matrices
VAGUE = 2.5  # a standard error of its logarithm that leaves a rate open by a factor of over 100
ESTIMATED = "These rates were estimated from a log. Bounds are numerical, and say nothing about sampling error."


def fit_rates(
    log: Log,
    *,
    allowed: Iterable[tuple[Any, Any]] | Mapping[Any, Any] | None = None,
    observed: Literal["visits", "events"] | None = None,
    exact: Any = (),
    unit: str | None = None,
) -> RateFit:
    """Estimate the rates of a model in continuous time from a `log` with times, by maximum likelihood.

    - `allowed`: the transitions that can happen directly, as pairs of states or as a dict of each state's targets. By
      default, those that the log has from one row to the next.
    - `observed`: `"visits"` if the state was only looked at at those times, as in a panel, or `"events"` if each row is
      the moment at which its state was entered. By default the log has to show which.
    - `exact`: among visits, the states that are never left and whose time of entry is known, as that of death is.
    - `unit`: for dates, the time that rates are per, from `"seconds"` to `"years"` of 365.25 days.

    An episode that stops in a state that is not terminal was watched until its last row, which may repeat the state.
    Events give each action its own rates. Rewards are not fitted.

    Raises `ModelError` for a change of state that `allowed` rules out, and for visits past 100 states or 500 rates.
    """
    if observed not in (None, "visits", "events"):
        raise ModelError(Option("observed") + f' must be "visits" or "events", not {observed!r}.')
    steps = Steps.of(check_log(log, as_steps=False), unit)
    is_exact = mask_of(_found(log.states, several(exact)), len(log.states))
    notes = [note for note in log.notes if not note.startswith(UNEVEN)]
    kind, sign = (observed, None) if observed else what_was_observed(log, steps)
    notes += [sign] if sign else []
    listed = None if allowed is None else _listed(log, allowed)
    if kind == "events":
        fitted = _from_events(log, steps, listed)
    else:
        fitted = _from_visits(log, steps, listed, is_exact)
        if listed is None:
            notes.append(
                "Every change between two visits was given a rate. If some only happen by way of other states, list "
                "the direct ones in " + Option("allowed") + "."
            )
    if log.may_have_ended is not None and log.may_have_ended.any():
        notes.append("The episodes that stop early were taken as cut off, and none as ended.")
    if unit is not None:
        notes.append(f"The rates are per {unit.lower().removesuffix('s')}.")
    return replace(fitted, notes=(*notes, *fitted.notes))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rates:
    """Transitions in order of state, action and next state."""

    source: Index
    action: Index
    target: Index
    rates: Vector
    seen: Vector  # how often one row followed the other
    exposures: Vector  # the time in which each could have happened
    log_errors: Vector | None = None  # from visits: the standard error of each rate's logarithm


@dataclass(frozen=True, eq=False, repr=False)
class RateFit:
    """Rates in continuous time, the model that they make, and how sure each is."""

    _log: Log
    _rates: _Rates
    observed: str  # "visits" or "events"
    log_likelihood: float  # at its maximum, given the first state of each episode
    notes: tuple[str, ...] = ()  # what whoever uses the estimates should be told

    @property
    def summary(self) -> str:
        """The fit's size in words."""
        count = int(np.count_nonzero(self._rates.source != self._rates.target))
        return f"{counted(count, 'rate')} from {counted(self._log.n_steps, 'gap')} between {self.observed}"

    @cached_property
    def model(self) -> Model:
        """The estimated model, which starts where the episodes do.

        Raises `ModelError` if a state that is not terminal was only seen as the last of an episode.
        """
        log, found = self._log, self._rates
        is_used = mask_of(np.concatenate([log.state, found.source, found.target]), len(log.states))
        if len(unknown := positions(is_used & ~log.terminal & ~mask_of(found.source, len(is_used)))):
            states = log.states.take(unknown).tolist()
            message = f"a model must say what follows {Labels(states)}, but no time there was seen.\n"
            raise ModelError(message + "If episodes end there, read the log with " + Option("terminal", states) + ".")
        position = np.cumsum(is_used) - 1
        _, pair_state, pair_action, lengths = numbered(found.source, found.action)
        draft = Draft(
            states=log.states if is_used.all() else Labels(log.states.take(positions(is_used)).tolist()),
            actions=log.actions if (found.action != NO_ACTION).any() else Labels(0, "action"),
            pair_state=position[pair_state],
            pair_action=pair_action,
            rows=Rows.of(offsets_of(lengths), position[found.target], found.rates),
            rates=True,
            terminal=log.terminal[is_used],
            start=start_of_log(log)[is_used],
            notes=(ESTIMATED, *self.notes),
        )
        return assemble(draft)

    def table(self, confidence: float = 0.95) -> pd.DataFrame:
        """A frame of transitions with each one's `rate`, its interval at `confidence`, and how often it was `seen`.

        From events the intervals are exact Poisson ones. From visits they are normal in the logarithm of the rate.
        """
        return self._table(confidence)[self._rates.source != self._rates.target].reset_index(drop=True)

    def model_table(self, confidence: float = 0.95) -> pd.DataFrame:
        """The model as `from_table` reads it, with the intervals beside it."""
        import pandas as pd

        model = self.model
        table = self._table(confidence).rename(columns={"rate": "intensity"}).astype({"next_state": object})
        ends = pd.DataFrame({"state": model.states.take(positions(model.terminal)), "terminal": True})
        table = pd.concat([table, ends], ignore_index=True) if len(ends) else table
        assert model.start is not None
        return table.assign(start_probability=model.start[model.states.indices(table["state"].tolist())])

    def _table(self, confidence: float) -> pd.DataFrame:
        import pandas as pd
        from scipy.special import gammaincinv, ndtri

        log, found, tail = self._log, self._rates, (1 - check_confidence(confidence)) / 2
        with np.errstate(all="ignore"):
            if found.log_errors is None:
                lower = np.where(found.seen > 0, gammaincinv(found.seen, tail) / found.exposures, 0)
                upper = gammaincinv(found.seen + 1, 1 - tail) / found.exposures
            else:
                factors = np.exp(-ndtri(tail) * found.log_errors)
                lower = found.rates / factors
                upper = np.where(found.rates > 0, found.rates * factors, -np.log(tail) / found.exposures)
        columns: dict[str, Any] = {"state": log.states.take(found.source)}
        if (found.action != NO_ACTION).any():
            columns["action"] = log.actions.take(found.action)
        columns |= {"next_state": log.states.take(found.target), "rate": found.rates, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"seen": found.seen if (found.seen % 1).any() else found.seen.astype(np.int64)})

    def __repr__(self) -> str:
        return "\n".join([f"<RateFit: {self.summary}>", *self.notes])


def _found(states: Labels, names: list[Any]) -> Index:
    codes = match_labels(states, names)
    for missing in positions(codes < 0)[:1]:
        raise ModelError(f"the log has no state {names[missing]!r}.{states.suggestion(names[missing])}")
    return codes


def _listed(log: Log, allowed: Any) -> Index:
    """A number for each allowed transition."""
    if isinstance(allowed, Mapping):
        allowed = [(state, to) for state, ends in allowed.items() for to in ([ends] if _is_one(ends, log) else ends)]
    pairs = list(allowed) if isinstance(allowed, Iterable) and not isinstance(allowed, np.ndarray | str) else [None]
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ModelError(Option("allowed") + ' must list pairs of states, as in [("well", "ill"), ("ill", "dead")].')
    source, target = (_found(log.states, list(names)) for names in zip(*pairs, strict=True))
    for state in source[log.terminal[source] & (source != target)][:1]:
        raise ModelError(Option("allowed") + f" leads out of {log.states[int(state)]!r}, which is terminal.")
    return np.unique((source * np.int64(len(log.states)) + target)[source != target])


def _is_one(states: Any, log: Log) -> bool:
    return isinstance(states, str) or not isinstance(states, Iterable) or states in log.states


def _ruled_out(log: Log, source: int, target: int, remedy: str) -> ModelError:
    change = f"the log goes from {log.states[int(source)]!r} to {log.states[int(target)]!r}, which "
    return ModelError(change + Option("allowed") + " rules out. " + remedy)


def _from_events(log: Log, steps: Steps, listed: Index | None) -> RateFit:
    """Each rate is the number of its events over the time in its state."""
    n = np.int64(len(log.states))
    pair, pair_state, pair_action, _ = numbered(steps.source, steps.action)
    moves = positions(steps.source != steps.target)
    made, which = np.unique(pair[moves] * n + steps.target[moves], return_inverse=True)
    entries = made
    if listed is not None:
        for entry in made[~np.isin(pair_state[made // n] * n + made % n, listed)][:1]:
            remedy = "Add it, or if the times are those of visits, pass " + Option("observed", "visits") + "."
            raise _ruled_out(log, pair_state[entry // n], entry % n, remedy)
        by_state = Rows.of(listed.searchsorted(np.arange(n + 1) * n), listed % n, np.ones(len(listed))).take(pair_state)
        entries = np.repeat(np.arange(len(pair_state)), np.diff(by_state.offsets)) * n + by_state.successors
    idle = np.setdiff1d(np.arange(len(pair_state)), entries // n)
    entries = np.union1d(entries, idle * n + pair_state[idle])
    seen, exposures = np.zeros(len(entries)), sums_by(pair, steps.weights * steps.gaps)[entries // n]
    seen[entries.searchsorted(made)] = sums_by(which, steps.weights[moves], len(made))
    source, rates = pair_state[entries // n], seen / exposures
    found = _Rates(
        source=source, action=pair_action[entries // n], target=entries % n, rates=rates, seen=seen, exposures=exposures
    )
    height = float(seen[seen > 0] @ (np.log(rates[seen > 0]) - 1))
    return RateFit(log, found, "events", height, _never_left(log, found))


def _from_visits(log: Log, steps: Steps, listed: Index | None, is_exact: Mask) -> RateFit:
    from bellwright.linear.matrix_functions import reachable

    n = len(log.states)
    if len(np.unique(steps.action)) > 1:
        raise ModelError(
            "visits do not show which action was in force between them. For the rates under present practice, read "
            "the log with " + ColumnOption("action", False) + "."
        )
    cells = steps.source * np.int64(n) + steps.target
    listed = np.unique(cells[steps.source != steps.target]) if listed is None else listed
    if n > MOST_STATES or len(listed) > MOST_RATES:
        size = f"{n:,} states and {len(listed):,} rates"
        raise ModelError(f"this has {size}, and the limits for visits are {MOST_STATES} and {MOST_RATES}.")
    if (steps.source == steps.target).all():
        raise ModelError("no state ever changes from one visit to the next, so there is no rate to estimate.")
    sources, targets = np.divmod(listed, n)
    for cell in cells[~reachable(mask_of(listed, n * n).reshape(n, n)).ravel()[cells]][:1]:
        raise _ruled_out(log, cell // n, cell % n, "Add the transitions that lead there.")
    for state in positions(is_exact & mask_of(sources, n))[:1]:
        raise ModelError(Option("exact") + f" is for states that are never left, and {log.states[state]!r} is left.")

    order = np.lexsort((steps.gaps, cells))
    order = order[~is_exact[steps.source[order]]]
    firsts = positions((np.diff(cells[order], prepend=-1) != 0) | (np.diff(steps.gaps[order], prepend=-1) != 0))
    weights, distinct = np.add.reduceat(steps.weights[order], firsts), order[firsts]
    top = Panel(cells[distinct], steps.gaps[distinct], weights, sources, targets, is_exact).maximum()

    idle = np.setdiff1d(steps.source, sources)
    places = listed.searchsorted(idle * (n + 1))
    entries = np.insert(listed, places, idle * (n + 1))
    found = _Rates(
        source=entries // n,
        action=np.full(len(entries), NO_ACTION),
        target=entries % n,
        rates=np.insert(top.rates, places, 0),
        seen=np.insert(sums_by(cells, steps.weights, n * n)[listed], places, 0),
        exposures=np.insert(top.exposures, places, np.inf),
        log_errors=np.insert(top.log_errors, places, 0),
    )
    notes = _never_left(log, found)
    if len(vague := positions(top.log_errors > VAGUE)):
        named = Labels([f"{log.states[int(sources[i])]} to {log.states[int(targets[i])]}" for i in vague])
        notes += (f"The visits hardly determine the rates from {named}.",)
    return RateFit(log, found, "visits", top.log_likelihood, notes)


def _never_left(log: Log, found: _Rates) -> tuple[str, ...]:
    states = np.setdiff1d(found.source, found.source[found.rates > 0])
    return (f"No way out of {Labels(log.states.take(states))} was seen, so the model has none.",) if len(states) else ()
