"""Write docs/reference.md from the docstrings: python docs/make_reference.py"""

from __future__ import annotations

import doctest
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import bellwright as bw
from bellwright.model.objectives import Objective, RewardObjective
from bellwright.solvers import Round
from bellwright.solvers.soft import SoftSolution

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {
    "Models": "read from_table from_arrays from_pairs from_rates from_function Grid from_gymnasium by_step write Model",
    "Steps and rates": "discretize to_rates",
    "Objectives": "Discounted Horizon Total Average Reach Until",
    "Solving": "solve evaluate Solution Policy Schedule q_values improve backup_along set_threads",
    "Batches": "Batch BatchSolution BatchCohort",
    "Saving results": "write_solution read_solution write_policy read_policy",
    "Chains": "classes stationary long_run distribution cohort absorption visits return_times",
    "Logs": "read_log Log markov_test fit fit_rates recommend",
    "Simulation and learning": "simulate monte_carlo to_gymnasium discounted_return first_visit_values td_values "
    "q_learning sarsa",
    "What if": "compare sweep worst_case best_case solve_constrained",
    "Gradients": "gradient",
    "Costs, effects and uncertainty": "cost_effectiveness sensitivity",
    "Pictures": "report plot",
    "Clusters": "read_part part_from_pairs Part gather",
    "Errors": "ModelError ConvergenceError Interrupted InfeasibleError",
    "Examples": "examples",
}
INTERNAL_TYPES = re.compile(
    r"\b(Index|slice|Reward|Lookahead|TextTable|Enclosure|Labels|Drift|Dynamics|Steps|Clock|Source)\b"
)
INTERNAL_METHODS = {
    "unchecked",
    "in_time",
    "has_periods",
    "transitions",
    "action_of",
    "check_steps",
    "part",
    "starts",
    "tiles",
    "columns",
    "sections",
    "from_weights",
    "has_same_pairs",
    "minimizes",
    "reward_name",
    "turns",
}


def signature(name: str, function: Any) -> str:
    """Without annotations, which the text says better, and without the shorter way to say a long default."""
    parameters = [
        one.replace(annotation=one.empty, default=... if len(repr(one.default)) > 40 else one.default)
        for one in inspect.signature(function).parameters.values()
        if one.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def text_of(thing: Any) -> str:
    """A docstring, with its examples fenced."""
    parts = doctest.DocTestParser().parse(inspect.getdoc(thing) or "")
    shown = [
        part
        if isinstance(part, str)
        else "```python\n>>> " + "\n... ".join(part.source.splitlines()) + f"\n{part.want}```\n"
        for part in parts
    ]
    return "".join(shown).replace("```\n```python\n", "").replace("```python", "```pycon").strip()


def classes_in(annotation: object, names: dict[str, Any]) -> list[type]:
    """The classes of ours that an annotation mentions."""
    found = [names.get(name) for name in re.findall(r"\w+", str(annotation))]
    return [one for one in found if inspect.isclass(one) and one.__module__.startswith("bellwright")]


def attributes(cls: type) -> list[tuple[str, str, str]]:
    """The name, type and comment of each public field, unless the docstring tells of the fields itself."""
    fields = re.findall(r"^    ([a-z]\w*): ([^#\n]+)(?:# (.*))?$", inspect.getsource(cls), re.MULTILINE)
    if cls in (bw.Log, bw.Policy, bw.Part) or any(f"`{name}`" in cls.__doc__ for name, _, _ in fields[1:]):
        return []
    return [field for field in fields if not INTERNAL_TYPES.search(field[1]) and "ClassVar" not in field[1]]


def members(cls: type, known: set[type]) -> Iterator[tuple[str, Any]]:
    """The public properties and methods, but for those of a base that has its own entry."""
    bases = [base for base in cls.__mro__ if base is cls or base not in known]
    own = {name: one for base in reversed(bases) if "bellwright" in base.__module__ for name, one in vars(base).items()}
    for name, member in own.items():
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
        is_public = (
            inspect.isfunction(function) and function.__doc__ and name[0] != "_" and name not in INTERNAL_METHODS
        )
        if is_public and not INTERNAL_TYPES.search(str(function.__annotations__)):
            yield name if is_property else signature(name, function), function


def class_entry(cls: type, known: set[type], is_called: bool = False) -> Iterator[str]:
    yield f"### `{cls.__name__}`"
    if is_called:
        yield f"```py\nbw.{signature(cls.__name__, cls.__init__)}\n```"
    yield text_of(cls)
    if is_called:
        return
    fields, listed = attributes(cls), list(members(cls, known))
    if fields:
        yield "\n".join(f"- `{name}`" + f": {comment}" * bool(comment) for name, _, comment in fields)
    for name, function in listed:
        yield f"**`.{name}`** {text_of(function)}"
    for _, annotation, _ in fields:
        yield from new_entries(classes_in(annotation, vars(inspect.getmodule(cls))), known)
    for _, function in listed:
        yield from result_entries(function, known)


def result_entries(function: Any, known: set[type]) -> Iterator[str]:
    function = inspect.unwrap(function)
    return new_entries(classes_in(function.__annotations__.get("return"), function.__globals__), known)


def new_entries(classes: list[type], known: set[type]) -> Iterator[str]:
    for cls in classes:
        if cls not in known:
            known.add(cls)
            yield from class_entry(cls, known)


def entry(name: str, thing: Any, known: set[type]) -> Iterator[str]:
    if inspect.ismodule(thing):
        for member in thing.__all__:
            yield from entry(f"{name}.{member}", getattr(thing, member), known)
    elif inspect.isclass(thing):
        yield from class_entry(thing, known, is_called=issubclass(thing, Objective))
        yield from new_entries([Round, SoftSolution], known) if thing is bw.Solution else ()
    else:
        yield f"### `{name}`\n\n```py\nbw.{signature(name, thing)}\n```\n\n{text_of(thing)}"
        yield from result_entries(thing, known)


def reference() -> str:
    known = {Objective} | {thing for name in bw.__all__ if inspect.isclass(thing := getattr(bw, name))}
    links = ", ".join(f"[{title}](#{title.lower().replace(',', '').replace(' ', '-')})" for title in SECTIONS)
    parts = ["# Reference", "`python docs/make_reference.py` makes this page from the docstrings.", links]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        if title == "Objectives":
            parts += [text_of(Objective), text_of(RewardObjective).split("\n\n", 1)[1]]
        for name in names.split():
            parts += entry(name, getattr(bw, name), known)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
