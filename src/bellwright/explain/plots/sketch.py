"""Boxes around an ellipse, and labelled arrows between them. All lengths are in points."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from bellwright.display.text import label_text
from bellwright.explain.plots import style
from bellwright.runtime.arrays import Vector

LOOP_HEIGHT = 26
BEND = 0.13  # of an arrow's length, so that the way there and the way back stay apart
PADDING = 4
# Characters in a line of a name, and the scale of its font. They are tried in turn until the boxes stand apart.
NAME_SIZES = ((22, 1), (16, 0.85), (13, 0.75), (10, 0.7), (7, 0.65))
LEAST_DISTANCE = 22  # between boxes, for an arrow to show
LABEL_PLACES = (0.45, 0.3, 0.6, 0.2, 0.7, 0.12, 0.8)  # along an arrow, in order of preference
_STEPS = np.linspace(0, 1, 80)[:, None]


class Sketch:
    """Axes whose unit is one point, with the origin in the middle."""

    def __init__(self, ax: Axes) -> None:
        ax.set_axis_off()
        self.ax, self.half = ax, np.array(style.settled_points(ax)) / 2
        ax.set(xlim=(-self.half[0], self.half[0]), ylim=(-self.half[1], self.half[1]))
        self.font = float(np.clip(self.half.min() / 12, 5, 10))
        self.boxes: list[Bbox] = []
        self.curves: list[tuple[Vector, str | None]] = []

    def add_nodes(self, names: list[list[Any]], are_ends: list[bool]) -> None:
        """A box for each list of labels, clockwise from the left."""
        angles = np.pi - 2 * np.pi * (np.arange(len(names)) + 0.5 * (len(names) > 2)) / len(names)
        around = np.stack([np.cos(angles), np.sin(angles)], axis=1).round(9)
        around[:, 1] = np.sign(around[:, 1]) * np.abs(around[:, 1]) ** 0.8  # more room at the narrow ends
        around = (around - (around.max(axis=0) + around.min(axis=0)) / 2).round(9)
        around /= np.maximum(around.max(axis=0), 1e-9)
        texts = [self._write((0, 0), "", self.font) for _ in names]
        for length, scale in NAME_SIZES:
            for written, labels in zip(texts, names, strict=True):
                written.set_fontsize(scale * self.font)
                written.set_text("\n".join(line for label in labels for line in _lines(label, length)))
            sizes = np.array([np.maximum(self._size(written) + 2 * PADDING, (26, 0)) for written in texts])
            centres = around * (self.half - sizes.max(axis=0) / 2 - (14, LOOP_HEIGHT + self.font + 6))
            self.boxes = [Bbox([c - size / 2, c + size / 2]) for c, size in zip(centres, sizes, strict=True)]
            spaced = [box.padded(LEAST_DISTANCE / 2, 2) for box in self.boxes]
            if all(box.count_overlaps(spaced) == 1 for box in spaced):
                break
        for written, centre, box, is_end in zip(texts, centres, self.boxes, are_ends, strict=True):
            written.set_position(centre)
            look: dict[str, Any] = {"facecolor": style.PALE if is_end else "white", "edgecolor": style.INK, "zorder": 3}
            self.ax.add_patch(FancyBboxPatch(box.p0, *box.size, "round,pad=0,rounding_size=5", **look))

    def add_arrow(self, source: int, target: int, earlier: int, color: str | None, weight: float) -> None:
        """An arrow beside `earlier` ones between the same boxes. Without a colour it is faint."""
        curve = self._loop(source, earlier) if source == target else self._arc(source, target, earlier)
        self.curves.append((curve, color))
        faint: dict[str, Any] = {"color": style.GREY, "linewidth": 0.7, "zorder": 1}
        look = faint if color is None else {"color": color, "linewidth": 0.8 + 1.6 * weight, "zorder": 2}
        head = curve[np.hypot(*(curve - curve[-1]).T) <= 7]
        self.ax.plot(*curve[: len(curve) - len(head) + 2].T, "-" if color else "--", **look)
        tip = Path([curve[max(len(curve) - len(head) - 1, 0)], curve[-1]])
        self.ax.add_patch(FancyArrowPatch(path=tip, arrowstyle="-|>", mutation_scale=11, **look | {"linewidth": 0.7}))

    def add_labels(self, words: list[str]) -> None:
        """Put each word on its arrow where it covers no box or other word and the fewest arrows, or leave it out."""
        taken, frame = list(self.boxes), Bbox([-self.half, self.half])
        for index, (word, (curve, color)) in enumerate(zip(words, self.curves, strict=True)):
            if not word:
                continue
            written = self._write((0, 0), word, self.font - 2)
            half = self._size(written) / 2 + 1
            others = [other for i, (other, shade) in enumerate(self.curves) if shade and i != index]
            free: list[tuple[int, int, Any, Bbox]] = []
            for place in self._places(curve, half):
                box = Bbox([place - half, place + half])
                if not box.count_overlaps(taken) and frame.count_contains(box.corners()) == 4:
                    free.append((sum(box.count_contains(other) > 0 for other in others), len(free), place, box))
            if not free:
                written.remove()
                continue
            *_, best, box = min(free)
            written.set_position(best)
            written.set_bbox({"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": color, "linewidth": 0.5})
            taken.append(box.padded(1))

    def _places(self, curve: Vector, half: Vector) -> list[Vector]:
        on_it = [curve[int(share * (len(curve) - 1))] for share in LABEL_PLACES]
        if np.hypot(*np.ptp(curve, axis=0)) > 4 * half[0]:
            return on_it
        # A label would hide a short arrow, so it goes on the outside of the bend.
        outward = (middle := curve[len(curve) // 2]) - (curve[0] + curve[-1]) / 2
        outward /= max(np.hypot(*outward), 1e-9)
        return [middle + outward * (np.abs(outward) @ half + 2)]

    def _arc(self, source: int, target: int, earlier: int) -> Vector:
        first, last = self.boxes[source], self.boxes[target]
        start, end = (first.p0 + first.p1) / 2, (last.p0 + last.p1) / 2
        across = (end - start)[::-1] * (-1, 1)
        others = [box.padded(2) for box in self.boxes if box not in (first, last)]
        for bend in np.array([1, 0.3, -0.6, -1.5, -2.5]) * BEND + 1.3 * BEND * earlier:
            middle = (start + end) / 2 + bend * across
            curve: Vector = (1 - _STEPS) ** 2 * start + 2 * _STEPS * (1 - _STEPS) * middle + _STEPS**2 * end
            if not any(box.count_contains(curve) for box in others):
                break
        outside = curve[~(_inside(first, curve) | _inside(last, curve))]
        return outside if len(outside) > 1 else curve

    def _loop(self, node: int, earlier: int) -> Vector:
        """Above a box in the upper half, below one in the lower, and towards the outer side."""
        box = self.boxes[node]
        x, y = (box.p0 + box.p1) / 2
        up = 1 if y >= 0 else -1
        base = np.array([x + np.sign(x) * (box.width / 2 - 12), y + up * box.height / 2])
        # Further loops lean towards the middle.
        lean = (-1 if x > 0 else 1) * min(earlier, 2)
        offsets = np.array([(-5, 0), (-22, 1.3 * LOOP_HEIGHT), (22, 1.3 * LOOP_HEIGHT), (5, 0)])
        corners = base + offsets * (1, up) + lean * np.array([(4, 0), (42, 0), (42, 0), (4, 0)])
        weights = np.hstack(
            [(1 - _STEPS) ** 3, 3 * _STEPS * (1 - _STEPS) ** 2, 3 * _STEPS**2 * (1 - _STEPS), _STEPS**3]
        )
        curve: Vector = weights @ corners
        return curve

    def _write(self, place: tuple[float, float], words: str, font: float) -> Text:
        return self.ax.text(*place, words, fontsize=font, ha="center", va="center", zorder=4, in_layout=False)

    def _size(self, written: Text) -> Vector:
        return np.array(written.get_window_extent().transformed(self.ax.transData.inverted()).size)


def _lines(label: Any, length: int) -> list[str]:
    return [style.text(line, 2 * length) for line in textwrap.wrap(label_text(label, 2 * length - 3), length)]


def _inside(box: Bbox, curve: Vector) -> Any:
    return ((curve >= box.p0 - 1) & (curve <= box.p1 + 1)).all(axis=1)
