"""Background mortality: a life table, and the model by age that it makes of a disease model."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Dynamics, Model, ModelError, Reward, Rows
from bellwright.model.by_step import MOST_STEPS, ByStep, Clock
from bellwright.model.errors import refuse
from bellwright.model.model import check_model
from bellwright.model.per_state import numbers_over
from bellwright.model.uncertainty import Spread, Uncertainty
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, offsets_of, owners, positions
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import roundings
from bellwright.sources.by_step import by_step
from bellwright.tables import Sheet, open_sheet
from bellwright.tables.spelling import key

AGES = "age", "x", "age (x)", "exact age", "age group", "age band", "ages"
PROBABILITIES = "qx", "q", "nqx", "probability of dying", "probability of death", "death probability", "probability"
RATES = "mx", "m", "nmx", "death rate", "mortality rate", "hazard", "rate"
PER = re.compile(r"per\W*(10[\d ,.]*0)", re.IGNORECASE)  # as in "mx per 1,000"
DEAD = {"dead", "death", "died", "deceased", "d"}
HIGHEST_RATE = 10  # deaths a year for each person: above it, the rates are surely those of thousands


def with_mortality(
    model: Model,
    life_table: Any,
    *,
    age: float,
    cycle_length: float = 1,
    hazard_ratios: Any = None,
    dead: Any = None,
    on_death: Mapping[str, float] | None = None,
    death_probability: str | None = None,
    death_rate: str | None = None,
    sheet: str | None = None,
) -> ByStep:
    """The model with deaths from other causes added, for a cohort of this `age`, until the life table ends.

    The model's own probabilities are taken as those of people who do not die of other causes in that cycle.

    - `life_table`: a file or a frame with a column of ages, and one of yearly death probabilities (`qx`) or rates
      (`mx`). Name any other heading with `death_probability=` or `death_rate=`, and a worksheet with `sheet=`.
    - `cycle_length`: the years in one step, such as `1 / 12`.
    - `hazard_ratios`: a dict of the states whose rate of death is so many times that of the table.
    - `dead`: the state of the dead, unless it is called so.
    - `on_death`: by reward, what such a death earns beyond what staying in the state does. Without it, a reward that
      depends on the outcome is that of the model's own move to `dead`.
    """
    check_model(model, 0)
    table = LifeTable.read(life_table, death_probability, death_rate, sheet)
    count = min(table.count_cycles(age, cycle_length), getattr(model, "n_steps", MOST_STEPS))
    dead = _dead_state(model, dead)
    ratios = _hazard_ratios(model, {} if hazard_ratios is None else dict(hazard_ratios), dead)

    @lru_cache(maxsize=1)
    def exposed(now: Model) -> Exposed:
        return Exposed.of(now, ratios, dead, on_death or {})

    def cycle(step: int) -> Model:
        return exposed(model.at(step)).dying(table.hazard(age + step * cycle_length, cycle_length))

    aged = by_step(cycle, count)
    ages = f"Steps 0 to {count - 1:,} are ages {age:g} to {age + (count - 1) * cycle_length:g}"
    notes = (*model.notes, f"{ages}, with {table.description}.", *table.notes)
    return replace(aged, clock=Clock("age", age, cycle_length), start=model.start, notes=notes)


class LifeTable(NamedTuple):
    """Yearly rates of death, each of which holds from one edge to the next."""

    edges: Vector
    rates: Vector
    description: str
    notes: tuple[str, ...]

    @classmethod
    def read(cls, source: Any, probability: str | None, rate: str | None, sheet: str | None) -> LifeTable:
        table = open_sheet(source, hints=[*AGES, *PROBABILITIES, *RATES, probability, rate], sheet=sheet)
        if (age := table.find(AGES)) is None:
            raise ModelError(f"{table.place()}a life table needs a column 'age', but has {table.columns}.")
        is_remark = table.has_one_cell() & [_first_age(cell) is None for cell in table.values(age)]
        table.leave_rows(positions(is_remark))
        ages = _ages(table := table.take(positions(~is_remark)), age)
        is_abridged = bool((np.diff(ages) > 1).any())
        column, are_rates = _mortality_column(table, age, probability, rate, is_abridged)
        numbers = table.numbers(column) / (int(re.sub(r"\D", "", per[1])) if (per := PER.search(column)) else 1)
        if "%" in column or "\u2030" in column:
            raise ModelError(f"{table.place()}give {column!r} as plain shares, or head it as in 'qx per 100'.")
        cause = "negative or too high. If it is for each 1,000 people, end the heading with 'per 1,000'"
        is_faulty = (numbers < 0) | (numbers > (HIGHEST_RATE if are_rates else 1))
        refuse(table.fault(row, column, cause) for row in positions(is_faulty))
        table.leave_columns(table.unread([age, column]))
        with np.errstate(divide="ignore"):
            rates = numbers if are_rates else -np.log1p(-numbers)
        edges = np.append(ages, ages[-1] + (ages[-1] - ages[-2] if len(ages) > 1 else 1))
        description = f"{column!r} as yearly {'rates' if are_rates else 'probabilities'} of death"
        return cls(edges, rates, description, table.notes)

    def count_cycles(self, age: float, length: float) -> int:
        """How many whole ones lie between this age and the table's end."""
        if not (isinstance(length, Real) and 0 < length < math.inf):
            raise ModelError(Option("cycle_length") + f" must be a number of years above 0, not {length!r}.")
        first, end = self.edges[0], self.edges[-1]
        if not (isinstance(age, Real) and first <= age <= end - length):
            raise ModelError(Option("age") + f" must be from {first:g} to {end - length:g} here, not {age!r}.")
        return int((end - age) / length + 1e-9)

    def hazard(self, age: float, years: float) -> float:
        """The integral of the rate over so many years from this age."""
        overlaps = np.diff(self.edges.clip(age, age + years))
        is_within = overlaps > 1e-9 * years  # a cycle that rounding takes past a birthday has none of the next rate
        return float(overlaps[is_within] @ self.rates[is_within])


def _first_age(cell: Any) -> float | None:
    """That of a cell such as 60, "60-64", "110+" or "<1"."""
    if match := re.fullmatch(r"\s*(<|under)?\s*(\d+)(?:\.0)?\s*(?:[^\d.,].{0,15})?", str(cell), re.IGNORECASE):
        return 0.0 if match[1] else float(match[2])
    return None


def _ages(table: Sheet, column: str) -> Vector:
    ages = np.array([*map(_first_age, table.values(column))], np.float64)
    refuse(table.fault(row, column, "no age in whole years") for row in positions(np.isnan(ages)))
    cause = "not above the one before. List each age once, for one sex and year"
    refuse(table.fault(row + 1, column, cause) for row in positions(np.diff(ages) <= 0)[:1])
    return ages


def _mortality_column(
    table: Sheet, age: str, probability: str | None, rate: str | None, is_abridged: bool
) -> tuple[str, bool]:
    """Its name, and whether it holds rates."""
    choice = Option("death_probability") + " or " + Option("death_rate")
    if probability is not None and rate is not None:
        raise ModelError("give one of " + choice + ".")
    of_rates = None if probability else _column_among(table, RATES, rate)
    of_probabilities = None if rate else _column_among(table, PROBABILITIES, probability)
    if of_probabilities and not is_abridged:
        return of_probabilities, False
    if of_rates:
        return of_rates, True
    if of_probabilities:
        raise ModelError(
            f"{table.place()}the ages are in bands, so {of_probabilities!r} may be the probability of dying within a "
            "year or within the band. List every age, or give yearly rates in a column 'mx'."
        )
    others = [column for column in table.columns if column != age]
    remedy = f"Name one of {others} with " + choice + "." if others else "The table has only ages."
    raise ModelError(f"{table.place()}no column is 'qx' or 'mx'. " + remedy)


def _column_among(table: Sheet, names: Sequence[str], given: str | None) -> str | None:
    scaled = [column for column in table.columns if key(PER.sub("", column)) in map(key, names)]
    return table.find([*names, *scaled], given)


def _dead_state(model: Model, given: Any) -> int:
    if given is not None:
        return model.states.index(given)
    if len(named := [position for position, state in enumerate(model.states) if key(state) in DEAD]) != 1:
        raise ModelError("name the state of those who die of other causes with " + Option("dead") + ".")
    return named[0]


def _hazard_ratios(model: Model, given: dict[Any, float], dead: int) -> Vector:
    """One for each state, and 0 where nobody can die."""
    is_given = numbers_over(model.states, dict.fromkeys(given, 1), "the hazard ratios") > 0
    ratios = np.where(is_given, numbers_over(model.states, given, "the hazard ratios"), 1.0)
    if ratios.min() < 0:
        raise ModelError(f"the hazard ratio of state {model.states[int(ratios.argmin())]!r} is negative.")
    is_final = _are_final(model.at(0))
    if not is_final[dead]:
        raise ModelError(f"state {model.states[dead]!r} is to hold the dead, but it can be left or earns something.")
    ratios[model.terminal] = ratios[dead] = 0
    refuse(
        f"state {model.states[state]!r} is never left and earns nothing. If it is for the dead too, name it with "
        + Option("terminal")
        + ". If people in it can die, give it a hazard ratio, such as 1."
        for state in positions(is_final & ~is_given & (ratios > 0)).tolist()
    )
    return ratios


def _are_final(model: Model) -> Mask:
    """Which states are never left, and earn nothing."""
    rows, states = model.dynamics.pair_rows(), model.dynamics.pair_state
    is_active = np.logical_or.reduceat(rows.successors != states[owners(rows.offsets)], rows.offsets[:-1])
    for reward in model.rewards.values():
        is_active |= reward.per_pair != 0
    return np.asarray(~np.logical_or.reduceat(is_active, model.dynamics.first_pair[:-1]))


@dataclass
class Exposed:
    """A model whose rows each have one more entry, for death from other causes, at any hazard."""

    model: Model
    rows: Rows  # the new entry is the last, and has the probability 1
    ratios: Vector  # of each pair
    earnings: dict[str, Vector]  # of each entry, for the rewards that depend on the outcome
    uncertainty: Uncertainty | None

    @classmethod
    def of(cls, model: Model, ratios: Vector, dead: int, on_death: Mapping[str, float]) -> Exposed:
        own, states = model.dynamics.pair_rows(), model.dynamics.pair_state
        ends, ratios = own.offsets[1:], ratios[states]
        rows = Rows(
            own.offsets + np.arange(len(own.offsets)),
            np.insert(own.successors, ends, dead),
            np.insert(own.probabilities, ends, 1.0),
        )
        like, earnings = {}, {}
        for name in {**model.rewards, **on_death}:
            reward = model.reward(name)
            like[name] = _entries_like_death(model, name, states if name in on_death else dead, ratios > 0)
            if reward.per_entry is not None or name in on_death:
                earned = reward.of_outcomes(own)
                earnings[name] = np.insert(earned, ends, earned[like[name]] + on_death.get(name, 0))
        known = model.uncertainty and _with_deaths(model.uncertainty, ends, like)
        return cls(model, rows, ratios, earnings, known)

    def dying(self, hazard: float) -> Model:
        """The model of a cycle over which the life table has this cumulative hazard."""
        model, (offsets, successors, probabilities) = self.model, self.rows
        hazards = np.multiply(self.ratios, hazard, out=np.zeros(len(self.ratios)), where=self.ratios > 0)
        probabilities = probabilities * np.exp(-hazards).repeat(np.diff(offsets))
        probabilities[offsets[1:] - 1] = -np.expm1(-hazards)
        kept = probabilities > 0
        lengths = np.add.reduceat(kept, offsets[:-1], dtype=np.int64)
        rows = Rows.of(offsets_of(lengths), successors[kept], probabilities[kept])
        longest = model.dynamics.longest_row + 1
        miss = float(np.abs(rows.sums(rows.probabilities) - 1).max()) + roundings(longest)
        rewards = dict(model.rewards)
        for name, earned in self.earnings.items():
            rewards[name] = Reward.of_entries(rows, frozen(earned[kept]), rewards[name].is_cost)
        aged = replace(model, dynamics=Dynamics(model.dynamics.first_pair, rows, None, longest, miss), rewards=rewards)
        return aged.known_to(self.uncertainty and self.uncertainty.moved(lambda numbers: numbers[kept]))


def _with_deaths(known: Uncertainty, ends: Index, like: dict[str, Index]) -> Uncertainty:
    """A death is not counted, and has the spread of the entry that it earns like."""

    def widened(spread: Spread) -> Spread:
        return spread.moved(lambda numbers: np.insert(numbers, ends, numbers[like[spread.reward]]))

    counts = None if known.counts is None else np.insert(known.counts, ends, np.nan)
    problems = ("a model that is fitted to a log cannot be drawn once it has a life table.",) * known.is_from_log
    return replace(known, counts=counts, spreads=tuple(map(widened, known.spreads)), problems=known.problems + problems)


def _entries_like_death(model: Model, name: str, targets: Index | int, can_die: Mask) -> Index:
    """For each pair, its entry that leads to its target, or any entry if all earn the same."""
    rows = model.dynamics.pair_rows()
    pairs, firsts, earned = owners(rows.offsets), rows.offsets[:-1], model.rewards[name].of_outcomes(rows)
    is_alike = np.minimum.reduceat(earned, firsts) == np.maximum.reduceat(earned, firsts)
    is_death = isinstance(targets, int)
    # A row that earns the same throughout may still lack a cost of dying that other rows show.
    entries = np.where(~can_die | (is_alike.all() if is_death else is_alike), firsts, -1)
    found = positions(rows.successors == np.broadcast_to(targets, len(firsts))[pairs])
    entries[pairs[found]] = found
    if entries.min() >= 0:
        return entries
    state = model.states[int(model.dynamics.pair_state[entries.argmin()])]
    cause = f"{name!r} depends on the next state, and it is not clear what it is for one who dies in {state!r}"
    if is_death:
        raise ModelError(f"{cause}. Give what that adds to staying there, even 0, with " + Option("on_death") + ".")
    raise ModelError(f"{cause}, where nobody stays. List those deaths in a table with a column of ages.")
