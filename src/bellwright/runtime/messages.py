"""Messages that name options, which Python spells as keywords and the command line as flags.

    raise ModelError(f"{path} has several sheets. Choose one with " + Option("sheet") + ".")

The sum is a `Message`: a string that reads `... with sheet=.` and remembers where its options stand. Adding and
`Message(", ").join` keep them. An f-string gives plain text, in which the keyword stays a keyword.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """A keyword that a message offers, and the value to give it, if there is one."""

    keyword: str
    value: Any = None
    _: KW_ONLY
    python: str | None = None  # where Python does not spell it `keyword=value`, as with "model.under(policy)"

    def __str__(self) -> str:
        if self.python is not None:
            return self.python
        if isinstance(self.value, str) and '"' not in self.value and "\\" not in self.value:
            return f'{self.keyword}="{self.value}"'
        return f"{self.keyword}=" if self.value is None else f"{self.keyword}={self.value!r}"

    def __add__(self, other: str | Option) -> str:
        return Message(self, other)

    def __radd__(self, other: str) -> str:
        return Message(other, self)


class ColumnOption(Option):
    """A reader's keyword that names a table's column. The value False says that there is no such column."""


class Message(str):
    """Text with options in it. As a string, it is in the words of Python."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(piece for part in parts for piece in _parts(part))
        return message

    def __add__(self, other: str | Option) -> str:
        return Message(self, other)

    def __radd__(self, other: str) -> str:
        return Message(other, self)

    def join(self, parts: Iterable[str | Option], /) -> str:
        """These parts with this text between them, and with their options."""
        return Message(*[piece for part in parts for piece in (self, part)][1:])


def options_in(*texts: str) -> tuple[Option, ...]:
    """The options that these texts name, in order."""
    return tuple(part for text in texts for part in _parts(text) if isinstance(part, Option))


def respelled(text: str, spell: Callable[[Option], str]) -> str:
    """Plain text, with each option as `spell` has it and all else as it was."""
    return "".join(spell(part) if isinstance(part, Option) else part for part in _parts(text))


def _parts(text: str | Option) -> tuple[str | Option, ...]:
    return text.parts if isinstance(text, Message) else (text,)
