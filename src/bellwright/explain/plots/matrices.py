"""The transition matrix as a heat map."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from bellwright.display.digits import percent
from bellwright.explain.plots import style
from bellwright.explain.plots.diagrams import numbered_rows
from bellwright.explain.plots.marks import SMALLEST_TEXT
from bellwright.explain.units import Units, UnitsLike
from bellwright.model import Model, ModelError, Policy, PolicyLike, check_model
from bellwright.runtime.arrays import Vector
from bellwright.solvers import Solution

MOST_STATES = 300  # more would leave less than a pixel for each
CONTRAST = 0.35  # the power that lets a small probability show beside a large one


@style.picture
def matrix(
    model: Model | Solution, policy: PolicyLike = None, *, units: UnitsLike = None, ax: Axes | None = None
) -> Axes:
    """Draw the transition probabilities, or rates, as a heat map, under `policy` or under a solution's own.

    A row is the state that is left, and one that is never left has none. Cells that are large enough show their
    number. A model that changes with the step shows its first. Raises `ModelError` for more than 300 states. It draws
    on `ax`, or on a new figure, and returns the `Axes`.
    """
    if isinstance(model, Solution):
        policy, model = model.policy if policy is None else policy, model.model
    check_model(model, 0, timed=True)
    if model.n_states > MOST_STATES:
        raise ModelError(
            f"a heat map has room for {MOST_STATES} states, not {model.n_states:,}. Use diagram or cohort."
        )
    words, has_rates = Units.of(units, model.rewards), model.time == "rates"
    cells, ax = chain_matrix(model, policy), style.axes(ax)
    is_left = (cells - np.diag(cells.diagonal())).any(axis=1)
    rows = np.flatnonzero(is_left | ~is_left.any())
    cells = np.where(cells[rows] > 0, cells[rows], np.nan)
    norm = PowerNorm(CONTRAST, 0, float(np.nanmax(cells, initial=1e-300)))
    image = ax.imshow(cells, "Blues", norm, aspect="auto", interpolation="nearest")
    subject = f"Rates per {words.period(model)}" if has_rates else "Transition probabilities"
    subject += f" per {words.time}" * (bool(words.time) and model.time == "steps")
    style.title(ax, subject + " under the policy" * model.has_choices + ", at first" * (not model.is_stationary))
    ax.set(xlabel="to", ylabel="from")
    ax.spines[:].set(visible=True, color=style.PALE)
    ax.tick_params(length=0, labelsize=style.SMALL_TEXT)
    style.name_ticks(ax, "y", model.states.take(rows).tolist())
    style.name_ticks(ax, "x", model.states, may_slant=True)
    width, height = style.settled_points(ax)
    places = np.argwhere(~np.isnan(cells))
    numerals = [style.numeral(one, 2) if has_rates else percent(one, 2) for one in cells[~np.isnan(cells)].tolist()]
    longest = max(map(len, numerals), default=1)
    font = min(width / model.n_states / (longest * style.LETTER_WIDTH), height / len(rows) / 1.4, 9)
    if font < SMALLEST_TEXT:
        style.color_bar(ax, image, "", None if has_rates else PercentFormatter(1))
        return ax
    for (row, column), numeral in zip(places.tolist(), numerals, strict=True):
        ink = "white" if norm(cells[row, column]) > 0.6 else style.INK
        ax.text(column, row, numeral, color=ink, fontsize=font, ha="center", va="center", in_layout=False)
    return ax


def chain_matrix(model: Model, policy: PolicyLike) -> Vector:
    """The probabilities or rates between the states, at the first step."""
    first = model.at(0)
    rule = policy if isinstance(policy, Policy) and policy.model is model else Policy.of(first, policy)
    pairs, weights = rule.support()
    rows = numbered_rows(first).take(first.transitions.pair_row[pairs])
    cells = np.zeros((model.n_states, model.n_states))
    np.add.at(cells, first.transitions.pair_state[pairs], rows.matrix(len(cells)).toarray() * weights[:, None])
    return cells
