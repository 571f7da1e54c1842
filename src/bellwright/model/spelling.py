"""Labels as text. Two labels with one spelling count as the same wherever a label has been through a file."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, time
from itertools import chain
from typing import Any

import numpy as np


def spell(label: Any) -> str:
    """A label or a cell as text."""
    if isinstance(label, str):
        return label
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple) and any(isinstance(part, np.generic) for part in label):
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    if isinstance(label, float) and label.is_integer() and abs(label) < 1e15:
        label = int(label)
    if isinstance(label, datetime) and label.time() == time() and label.tzinfo is None:
        label = label.date()
    return "" if label is None else str(label)


def spellings(labels: Iterable[Any]) -> list[str]:
    """`spell` for many labels, most often texts, integers or tuples of those."""
    labels = list(labels)
    if (kinds := set(map(type, labels))) == {str}:
        return labels
    if tuple in kinds:
        kinds |= set(map(type, chain.from_iterable(label for label in labels if type(label) is tuple)))
    return list(map(str if kinds <= {str, int, tuple} else spell, labels))
