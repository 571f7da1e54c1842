"""A policy as it is typed."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.files import file_and_sheet
from bellwright.cli.options import option
from bellwright.cli.states import label_named

_FORMS = (
    "a table, book.xlsx:SHEET, a saved solution, pairs such as worn=run,poor=run, one action for all states, or uniform"
)
_COMMA = re.compile(r",(?![^()]*\))")  # not one inside a tuple

PolicyName = Annotated[str | None, option(None, "POLICY", f"What to do in each state: {_FORMS}.")]
PolicyNames = Annotated[list[str] | None, option(None, "POLICY", f"What to compare with: {_FORMS}. Repeatable.")]


def required_policy(text: str | None, model: bw.Model) -> bw.Policy | None:
    """The policy of `--policy`, which only a model without choices can do without."""
    if text is None and model.has_choices:
        raise bw.ModelError(f"this model has actions to choose from. Give --policy: {_FORMS}.")
    return None if text is None else read_policy(text, model)


def read_policies(texts: list[str], model: bw.Model) -> dict[str, bw.Policy]:
    """Several policies by name. A sheet goes by its name and a file by its stem, unless that is taken."""
    names = list(map(_name, texts))
    taken = [*names, "best"]
    return {
        name if taken.count(name) == 1 else f"{name} {number}": read_policy(text, model)
        for number, (name, text) in enumerate(zip(names, texts, strict=True), 1)
    }


def read_policy(text: str, model: bw.Model, option: str = "--policy") -> bw.Policy:
    """The policy in any of the forms that the help names. A file wins over an action of the same name."""
    file, sheet = file_and_sheet(text)
    if sheet or os.path.exists(file):
        policy = bw.read_policy(file, model, sheet=sheet)
        output.notes(policy.notes)
        return policy
    if text == "uniform" and text not in model.actions:
        return bw.Policy.uniform(model)
    if (action := label_named(model.actions, text)) in model.actions:
        from bellwright.model.schedule import always

        return always(model, action)
    if "=" not in text:
        raise bw.ModelError(
            f"{option}: there is no file or action {text!r}.{model.actions.suggestion(text)}\nA policy is {_FORMS}."
        )
    decisions = {}
    for pair in _COMMA.split(text):
        name, equals, action = pair.rpartition("=")
        if not equals:
            raise bw.ModelError(f"{option} takes pairs of the form STATE=ACTION, not {pair!r}.")
        if (state := label_named(model.states, name.strip())) in decisions:
            raise bw.ModelError(f"{option} names the state {state!r} more than once.")
        decisions[state] = label_named(model.actions, action.strip())
    return bw.Policy.of(model, decisions)


def _name(text: str) -> str:
    file, sheet = file_and_sheet(text)
    return sheet or (Path(file).stem if os.path.isfile(file) else "given" if "=" in text else text)
