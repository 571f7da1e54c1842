"""The results of a long recursion, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

KEPT_NUMBERS = 30_000_000  # beyond these, memory grows with the root of the length, and the work doubles


class Trail(Generic[T]):
    """A list whose item `i` is `advance(i, item before)`. Once it is large, most items are made again when read."""

    def __init__(self, advance: Callable[[int, T], T], item_size: int) -> None:
        self._advance, self._room = advance, KEPT_NUMBERS // item_size
        self._kept: list[T] = []  # every `stride`th
        self._length, self._stride = 0, 1
        self._stretch: tuple[int, list[T]] = -1, []  # the items that were last made again, with the first one's index

    def append(self, item: T) -> None:
        if self._length % self._stride == 0:
            self._kept.append(item)
        self._length += 1
        if len(self._kept) > max(self._room, 2 * self._stride):
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def __getitem__(self, index: int) -> T:
        number, offset = divmod(index, self._stride)
        first, items = self._stretch
        if first != index - offset:
            first, items = index - offset, [self._kept[number]]
        while len(items) <= offset:
            items = [*items, self._advance(first + len(items), items[-1])]
        self._stretch = first, items
        return items[offset]

    def __len__(self) -> int:
        return self._length
