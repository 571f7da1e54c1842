"""How labels are written in cells and read from them, so that they stay text and come back the same."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from bellwright.model import Labels
from bellwright.model.spelling import spell, spellings
from bellwright.runtime.arrays import Index

GUARD = "'"  # what spreadsheets themselves put before a text that must not be interpreted
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_INVISIBLE = "\0\u200b\ufeff"
_NO_BREAK = "\xa0\u202f"  # spaces that come with text copied from a web page
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_EDGES = _SPACES + _INVISIBLE
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE_LINES = re.compile(rf"(?:(?:{_WHOLE.pattern})\n)*+")


def as_arrow(labels: Sequence[Any], spelled: Callable[[Sequence[Any]], list[str]]) -> Any:
    """The labels as an Arrow array of texts. Numbered ones never become Python objects."""
    import pyarrow as pa

    is_numbered = isinstance(labels, Labels) and labels.are_numbers
    return (
        pa.array(np.arange(len(labels))).cast("large_string")
        if is_numbered
        else pa.array(spelled(labels), "large_string")
    )


def tidy(text: str) -> str:
    """A text without the differences that nobody can see."""
    for space in _NO_BREAK:
        text = text.replace(space, " ")
    return unicodedata.normalize("NFC", text.strip(_EDGES))


def label_in(cell: Any) -> str | None:
    """The text of a typed label, or None for a blank."""
    text = spell(cell)
    if text.startswith(GUARD) and (_is_at_risk(text[1:]) or _WHOLE.fullmatch(text.lstrip(GUARD))):
        return text[1:]
    return tidy(text) or None


def labels_in(cells: Sequence[Any]) -> Sequence[str | None]:
    """`label_in` for many cells. One look at them all usually shows that none needs cleaning."""
    return cells if _are_clean(cells) else list(map(label_in, cells))


def whole_numbers(cells: Sequence[Any]) -> list[int | None] | None:
    """The cells as integers, if each is blank or spelled just as one prints, so that nothing is lost."""
    if not all(_WHOLE.fullmatch(text := spell(cell).strip(_EDGES)) or not text for cell in cells[:10]):
        return None
    if set(map(type, cells)) == {str} and _WHOLE_LINES.fullmatch(text := "\n".join(cells) + "\n"):
        return list(map(int, cells)) if text.count("\n") == len(cells) else None
    texts = [spell(cell).strip(_EDGES) for cell in cells]
    return [int(text) if text else None for text in texts] if all(map(_WHOLE.fullmatch, filter(None, texts))) else None


def guarded(labels: Sequence[Any], formulas: bool = True) -> list[str]:
    """The cells that `label_in` reads as these labels. Unless `formulas` is off, none can be taken for a formula."""
    texts = spellings(labels)
    # Among other words, a 1 is read as text anyway.
    looks_numeric = all(map(_WHOLE.fullmatch, texts))
    if not looks_numeric and _are_clean(texts, _FORMULA_SIGNS):
        return texts
    for i, (label, text) in enumerate(zip(labels, texts, strict=True)):
        if isinstance(label, int | float | np.number):
            continue
        if looks_numeric or label_in(text) != text or (formulas and text.startswith(_FORMULA_SIGNS)):
            texts[i] = GUARD + text
    return texts


class Spellings:
    """Finds labels as they are, or else by how they are spelled, so that "3" finds 3 and "(0, 1)" a tuple."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels

    def find(self, names: Iterable[Hashable]) -> Index:
        """The position of each name, or -1."""
        names = names if isinstance(names, Labels | list) else list(names)
        if len(names) == len(self._labels) and (self._labels == names or names == self._texts):
            return np.arange(len(names), dtype=np.int32)
        found = np.fromiter(map(self._labels.find, names), np.int32, len(names))
        if len(missing := np.flatnonzero(found < 0)):
            texts = _tidied(spellings([names[i] for i in missing.tolist()]))
            found[missing] = list(map(self._positions.get, texts, repeat(-1)))
        return found

    @cached_property
    def _texts(self) -> list[str]:
        return spellings(self._labels)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(_tidied(self._texts), count()))


def match_labels(known: Labels, names: Iterable[Hashable]) -> Index:
    """The position of each name among `known`, as it is or else by its spelling; -1 where there is none."""
    return Spellings(known).find(names)


def caseless(lines: str) -> str:
    """Labels on a line each, without case, unusual forms of letters, and a full stop at the end."""
    return unicodedata.normalize("NFKC", lines).casefold().replace(".\n", "\n")


def without_unit(name: str) -> str:
    """A name without the unit in brackets that ends it."""
    return re.sub(r"(?<=.)[(\[][^()\[\]]*[)\]]\s*$", "", name.strip())


def key(name: Any) -> str:
    """A column's name without case, punctuation or a unit in brackets: "Next State" and "next_state" are one."""
    return "".join(words(name))


def words(name: Any) -> list[str]:
    """The words of a column's name, without a unit in brackets."""
    return list(_words(spell(name)[:200]))


@lru_cache(maxsize=4096)  # a header is looked at many times
def _words(name: str) -> list[str]:
    text = unicodedata.normalize("NFKC", name).casefold().replace("'", " prime ")
    return re.findall(r"[^\W_]+", without_unit(text))


def _tidied(texts: list[str]) -> list[str]:
    return texts if _are_clean(texts) else list(map(tidy, texts))


def _are_clean(cells: Sequence[Any], openings: Iterable[str] = ()) -> bool:
    """Whether these are all texts that `label_in` leaves as they are, and none starts with one of `openings`."""
    try:
        text = "\n".join(chain([""], cells, [""]))
    except TypeError:
        return False
    if not unicodedata.is_normalized("NFC", text) or any(sign in text for sign in _INVISIBLE + _NO_BREAK):
        return False
    # Looking for one character is many times as quick as looking for two.
    starts = any(sign in text and "\n" + sign in text for sign in (GUARD, *openings, *_SPACES))
    return not starts and not any(space in text and space + "\n" in text for space in _SPACES)


def _is_at_risk(text: str) -> bool:
    bare = text.lstrip(GUARD)
    return not bare or bare.startswith(_FORMULA_SIGNS) or tidy(bare) != bare
