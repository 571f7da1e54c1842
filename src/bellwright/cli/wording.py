"""The library's messages in the words of the command line: the one place where a keyword becomes a flag."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from bellwright.runtime.messages import ColumnOption, Option, respelled

SEE_CHECK = ": `bellwright check` lists them"  # a note on errors in reading a model, since check reads nothing else
SPELLED_VALUES = 8  # a flag that would have to be repeated more often is named without its values

# Any other keyword is its flag, with hyphens for underscores.
_FLAGS = {
    "states": "--state",
    "rate": "--discount-rate",
    "discretize": "`bellwright discretize`",
    "day_first": "--day-first or --month-first",
    "match_case": "--match-case or --ignore-case",
}


def in_keywords(message: str) -> str:
    """A message about the user's own Python code, which no flag can change."""
    return respelled(message, str)


def in_options(message: str) -> str:
    """A message of the library, with flags where it names keywords."""
    return respelled(message, flag_for)


def flag_for(option: Option) -> str:
    """The option as it is typed in a shell."""
    name = option.keyword.replace("_", "-")
    if isinstance(option, ColumnOption):
        if option.value is False:
            return f"--ignore {name}"
        name += "-column"
    if option.value is False:
        return f"--no-{name}"
    flag = _FLAGS.get(name.replace("-", "_"), f"--{name}")
    values = _values(option.value)
    if not 0 < len(values) <= SPELLED_VALUES:
        return flag
    return " ".join(f"{flag} {shlex.quote(value)}" for value in values)


def _values(value: Any) -> list[str]:
    if value is None or value is True:
        return []
    if isinstance(value, Mapping):
        from bellwright.model.rewards import sum_name

        return [sum_name(value)]
    is_several = isinstance(value, Iterable) and not isinstance(value, str | tuple)  # a tuple is one label
    return [str(one) for one in value] if is_several else [str(value)]
