"""Options that several commands share are the fields of a dataclass, which a command takes as one parameter."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from inspect import Parameter
from typing import Any

from bellwright.cli.destination import check_destination, unread_destination
from bellwright.cli.options import Threads

_THREADS = Parameter("threads", Parameter.KEYWORD_ONLY, default=None, annotation=Threads)  # every command takes it


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a parameter for each field of each group."""
    own = _parameters(command)
    kinds: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    groups = {name: (kind, _parameters(kind)) for name, kind in kinds.items()}
    flat = [field for p in own for field in (groups[p.name][1] if p.name in groups else [p])]
    flat = [*(field.replace(kind=field.KEYWORD_ONLY) for field in flat), _THREADS]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        check_destination(given)
        made = {name: group(**{f.name: given[f.name] for f in fields}) for name, (group, fields) in groups.items()}
        with unread_destination(given):
            command(**{p.name: made[p.name] if p.name in made else given[p.name] for p in own})

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())
