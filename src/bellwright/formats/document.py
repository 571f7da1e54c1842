"""JSON from a file, in which no field is trusted to be there or to have the right type."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Self, TypeVar

from bellwright.model import ModelError

T = TypeVar("T")
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


class Document:
    """A JSON object whose errors open with `place`."""

    def __init__(self, fields: object, place: str) -> None:
        if not isinstance(fields, dict):
            raise ModelError(f"{place} must be a JSON object.")
        self.fields: dict[str, Any] = fields
        self.place = place

    @classmethod
    def parse(cls, text: bytes | str, place: str) -> Self:
        """The object that some JSON text holds."""
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{place} is not valid JSON: {error}.") from None
        return cls(fields, place)

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        """A field of this type, which must be there unless it has a default."""
        value = self.fields.get(key, default)
        if not isinstance(value, kind):
            raise ModelError(f"{self.place} must give {key!r} as {_KINDS[kind]}.")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        """A whole number of 0 or more."""
        if not 0 <= (count := self.get(key, int, default)) < 2**63:
            raise ModelError(f"{self.place} gives {key!r} as {count}, which is not a count.")
        return int(count)

    def texts(self, key: str) -> list[str]:
        """A list of text, which is empty if it is left out."""
        texts = self.get(key, list, [])
        if not all(isinstance(text, str) for text in texts):
            raise ModelError(f"{self.place} must give {key!r} as a list of text.")
        return texts

    def part(self, key: str) -> Document:
        """An object within this one, which is empty if it is left out."""
        return Document(self.get(key, dict, {}), self.place)

    def parts(self) -> Iterator[tuple[str, Document]]:
        """Each field's name, and the object that it must be."""
        return ((key, self.part(key)) for key in self.fields)
