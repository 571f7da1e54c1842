"""Single options that several commands share."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import bellwright as bw


def option(panel: str | None, metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    """An option, listed in the help under the heading `panel`. Its text states any default."""
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **settings)


def flag(panel: str, name: str, text: str, **settings: Any) -> Any:
    """An option that takes no value."""
    return option(panel, None, text, name, **settings)


def stated(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that the library's own defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None and value is not False and value != []}


def by_name(texts: list[str] | None, flag: str, parse: Callable[[str], Any] = float) -> dict[str, Any]:
    """The numbers of an option that is given as in `fuel=100`, once for each name."""
    numbers: dict[str, Any] = {}
    for text in texts or []:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if name in numbers:
            raise bw.ModelError(f"{flag} names {name!r} twice.")
        try:
            numbers[name] = parse(number if name else "")
        except ValueError:
            raise bw.ModelError(f"{flag} takes NAME=NUMBER, not {text!r}.") from None
    return numbers


def fraction(text: str, flag: str) -> float:
    """A number that may be typed as 1/12."""
    top, _, bottom = text.partition("/")
    try:
        return float(top) / float(bottom or 1)
    except (ValueError, ArithmeticError):
        raise bw.ModelError(f"{flag} must be a number or a fraction, such as 0.25 or 1/12, not {text!r}.") from None


def read_units(given: list[str] | None) -> dict[str, str]:
    """From `--units cost=$,time=year`, which may also be repeated."""
    units = {}
    for part in (part for text in given or () for part in text.split(",")):
        name, _, unit = map(str.strip, part.rpartition("="))
        if not (name and unit):
            raise bw.ModelError(f"--units takes NAME=UNIT, as in 'cost=$,time=year', not {part!r}.")
        units[name] = unit
    return units


def _use_threads(count: int | None) -> None:
    if count is not None:
        bw.set_threads(count)


Confidence = Annotated[float, typer.Option(metavar="P", help="How sure each interval or bound from a log is.")]
Order = Annotated[int, typer.Option(metavar="K", min=1, help="Make the last K steps of a log the state.")]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="Decides the random numbers.")]
Start = Annotated[
    str | None, option(None, "STATE", "Where it starts: a state, a set, or a table of how many in each state.")
]
UnitNames = Annotated[
    list[str] | None, option(None, "NAME=UNIT", "The page's units of rewards and time, such as 'cost=$,time=year'.")
]
Threads = Annotated[int | None, option(None, "N", "Default: one for each core.", min=1, callback=_use_threads)]
