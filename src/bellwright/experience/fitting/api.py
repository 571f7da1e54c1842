"""From a log or from counts to a `Fit`."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from bellwright.experience.fitting.counts import Counts
from bellwright.experience.fitting.result import Fit
from bellwright.experience.logs.censoring import early_stop_doubt
from bellwright.experience.logs.history import with_history
from bellwright.experience.logs.log import Log, check_log
from bellwright.model import ModelError

USUAL_DISCOUNT = 0.99  # a fit has no objective, so early stops are weighed as this one would weigh them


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
    - For counts only: `terminal`, and `states`, `actions` and `axes` as `from_arrays` takes them.

    To choose a policy use `recommend`, since solving the fitted model reports luck as value.

    Raises `ModelError` if the counts are negative or are probabilities, and if a log with rewards shows signs that
    episodes ended although it does not say so (see `ended` of `read_log`). Without rewards, that is one of the `notes`.
    """
    if not isinstance(prior, Real) or not 0 <= prior < np.inf:
        raise ModelError(f"the prior must be a count, 0 or more, not {prior!r}.")
    if unknown not in (None, "drop", "stay"):
        raise ModelError(f'unknown must be "drop" or "stay", not {unknown!r}.')
    counts = _counts_of(log, order, options)
    return Fit(counts.without_unknown() if unknown == "drop" else counts, int(order), float(prior), unknown == "stay")


def _counts_of(log: Any, order: int, options: dict[str, Any]) -> Counts:
    if not isinstance(log, Log):
        if order != 1:
            raise ModelError("counts hold no history, so order= needs a Log.")
        from bellwright.experience.fitting.given_counts import given_counts

        return given_counts(log, **options)
    if options:
        raise TypeError(f"{', '.join(options)}: only counts take this. For a log, pass it to read_log.")
    if doubt := early_stop_doubt(check_log(log), log.terminal, USUAL_DISCOUNT):
        if log.reward is not None:
            raise ModelError(doubt)
        log = replace(log, notes=(*log.notes, doubt))
    return Counts.of(with_history(log, order))
