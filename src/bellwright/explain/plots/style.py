"""What all pictures share: colours, labels, titles and legends."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.font_manager import fontManager
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, Formatter, FuncFormatter, MaxNLocator

from bellwright.display.digits import number, percent_digits
from bellwright.display.text import label_text, sentence
from bellwright.explain.units import Unit
from bellwright.model import Labels, Policy
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers import Solution

P = ParamSpec("P")

# Okabe and Ito's colours with a brown for their faint yellow. They stay apart under each kind of colour blindness.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#6B5B3E")
MARKERS = "os^DvP*X"
INK, GREY, PALE = "#222222", "#999999", "#DDDDDD"
SCALE = "viridis"
SIZE = (6.4, 4.2)  # inches
NARROW = 5.5  # inches: a legend beside the axes would leave too little of such a figure
SMALL_TEXT = 8.5  # points
LETTER_WIDTH = 0.64  # of the font size, on the generous side
LABEL_LENGTH = 20  # characters
MOST_SHAPES = 5  # where actions are numbers, more than this many are drawn against a scale
MOST_POINTS = 1_200  # along an axis: more cannot be told apart
# Matplotlib's own font has no Chinese, Japanese or Korean.
WIDER_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


def picture(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """Draw with fonts for any label, never hand a label to LaTeX, and leave no ticks that collide."""
    needs_solution = "solution" in inspect.signature(draw).parameters

    @functools.wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Axes:
        if args and isinstance(args[0], Sequence):
            raise TypeError("a picture shows one draw, and not a Batch of them. Pass batch[draw] or result[draw].")
        if needs_solution and args and not isinstance(args[0], Solution):
            raise TypeError(f"{draw.__name__} draws what solve or evaluate returns, not a {type(args[0]).__name__}.")
        installed = set(fontManager.get_font_names())
        families = [*mpl.rcParams["font.family"], *(font for font in WIDER_FONTS if font in installed)]
        with mpl.rc_context({"font.family": families, "text.usetex": False}):
            ax = draw(*args, **kwargs)
            _make_room(ax)
            return ax

    return styled


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(label: Any, longest: int = LABEL_LENGTH) -> str:
    """A label that Matplotlib neither reads as mathematics nor leaves out of a legend."""
    shown = label_text(label, longest).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def title(ax: Axes, words: str) -> None:
    """Put a sentence above the axes, in as many lines as they need."""
    _set_title(ax, text(sentence(words), 200), points(ax)[0])


def footnote(ax: Axes, words: str) -> None:
    """Add some words below the axes."""
    ax.set_xlabel("; ".join(filter(None, [ax.get_xlabel(), words])))


def numeral(value: float, digits: int = 3) -> str:
    """A number that is short enough for a picture."""
    value = float(f"{value:.9g}")  # so that rounding error does not pass for a run of nines
    if 1e-6 <= abs(value) < 1e-4:
        return np.format_float_positional(value, digits, fractional=False, trim="-")
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else number(value, percent_digits(value, digits))


def bars(ax: Axes, amounts: Vector, colors: Any, words: list[str]) -> None:
    """Horizontal bars, each below a line of text, which leaves room for long labels."""
    ax.barh(np.arange(len(words)) + 0.22, np.where(np.isfinite(amounts), amounts, 0), 0.36, color=colors)
    ax.set(ylim=(max(len(words), 3) - 0.4, -0.55), yticks=[])
    ax.spines["left"].set_visible(False)
    plain_numbers(ax.xaxis)
    width, height = points(ax)
    font = min(10, 0.46 * height / max(len(words), 4))
    look: dict[str, Any] = {"va": "bottom", "transform": ax.get_yaxis_transform(), "in_layout": False}
    for row, word in enumerate(words):
        written = ax.text(0, row + 0.02, word, fontsize=font, **look)
        written.set_fontsize(font * min(width / (written.get_window_extent().width * 72 / ax.figure.dpi), 1))


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], heading: str | None = None) -> None:
    """A legend where it hides nothing: beside the axes, or below them if they fill a narrow figure."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    look: dict[str, Any] = {"frameon": False, "fontsize": SMALL_TEXT, "title_fontsize": SMALL_TEXT, "alignment": "left"}
    figure: Any = ax.figure
    if figure.bbox.width >= NARROW * figure.dpi or figure.axes != [ax] or not figure.get_constrained_layout():
        ax.legend(handles, labels, title=heading, loc="upper left", bbox_to_anchor=(1.02, 1), **look)
        return
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(int(figure.bbox.width * 72 / figure.dpi / (34 + 0.58 * SMALL_TEXT * longest)), 1)
    look |= {"ncols": columns, "columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5}
    figure.legend(handles, labels, title=heading, loc="outside lower center", **look)


def points(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes in points."""
    box, scale = ax.get_window_extent(), 72 / ax.figure.dpi
    return box.width * scale, box.height * scale


def settled_points(ax: Axes) -> tuple[float, float]:
    """The size of the axes once the figure has made room for titles, ticks and legends."""
    figure: Any = ax.figure
    figure.figure.draw_without_rendering()  # the outermost one, if this is a subfigure
    return points(ax)


def name_ticks(ax: Axes, which: str, labels: Sequence[Any], may_slant: bool = False) -> None:
    """Name as many of the positions 0, 1, ... along an axis as there is room for."""
    longest = max(len(label_text(labels[i], 14)) for i in spread(len(labels), 50).tolist())
    width, height = points(ax)
    room = width / ((longest + 1.5) * 10 * LETTER_WIDTH) if which == "x" else height / 17
    axis = ax.xaxis if which == "x" else ax.yaxis
    if not are_numbers(labels[:1]) and len(labels) <= (height / 11 if which == "y" else may_slant * width / 14):
        is_slanted = which == "x" and room < len(labels) and longest > 3
        look: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
        axis.set_ticks(range(len(labels)), [text(label, 14) for label in labels], **look)
        return
    ticks = MaxNLocator(max(int(room), 1), integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(len(labels) - 1, 1))
    kept = [int(tick) for tick in ticks if 0 <= tick < len(labels)]
    axis.set_ticks(kept, [text(labels[tick], 14) for tick in kept])


def plain_numbers(*number_axes: Any, whole: bool = False) -> None:
    """Write ticks out in full, with no offset or power of ten apart in a corner."""
    for axis in number_axes:
        axis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))


def amount_axis(axis: Any, name: str, unit: Unit) -> None:
    """Label an axis with what it measures and in which unit."""
    plain_numbers(axis)
    axis.set_label_text(text(unit.heading(name), 60))
    if unit.is_share:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share + 0.0:.10g}%"))


def color_bar(ax: Axes, image: Any, name: str, ticks: Formatter | None = None) -> None:
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=text(name, 60))
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=SMALL_TEXT)
    plain_numbers(bar.ax.yaxis, whole=name == "action" and image.norm.vmax - image.norm.vmin > 2)
    if ticks is not None:
        bar.ax.yaxis.set_major_formatter(ticks)


def spread(count: int, most: int = MOST_POINTS) -> Index:
    """All of `count` positions, or `most` of them evenly apart, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


class Groups(NamedTuple):
    """Labels sorted into as many groups as there are colours, and one more for all the rest."""

    of_code: Index  # the group of each label; the last entry is -1, for the code -1
    names: list[str]
    colors: list[str]

    @classmethod
    def of(cls, labels: Labels, weights: Any) -> Groups:
        """The weightiest labels get the colours. A short list keeps them from one picture to the next."""
        used = np.flatnonzero(weights)
        kept = np.sort(used[np.argsort(-weights[used], kind="stable")[: len(COLORS)]])
        of_code = np.full(len(labels) + 1, len(kept))
        of_code[kept], of_code[-1] = np.arange(len(kept)), -1
        names = [text(labels[code]) for code in kept.tolist()]
        colors = [COLORS[i] for i in (kept if len(labels) <= len(COLORS) else range(len(kept)))]
        if len(used) > len(kept):
            names.append(f"{len(used) - len(kept):,} more")
            colors.append(GREY)
        return cls(of_code, names, colors)

    @classmethod
    def of_actions(cls, actions: Labels, codes: Index) -> Groups:
        return cls.of(actions, np.bincount(codes[codes >= 0], minlength=len(actions)))


def action_colors(actions: Labels, codes: Index) -> tuple[Any, Any, dict[str, Any], Groups | None]:
    """The numbers, colour map and limits of an image of actions, and their groups unless they are quantities."""
    groups = Groups.of_actions(actions, codes)
    if len(groups.names) > MOST_SHAPES and are_numbers(actions):
        return np.append(np.array(actions[:], np.float64), np.nan)[codes], "cividis", {}, None
    colors = groups.colors or [PALE]
    limits = {"vmin": -0.5, "vmax": len(colors) - 0.5}
    return np.where(codes < 0, np.nan, groups.of_code[codes]), ListedColormap(colors), limits, groups


def action_key(ax: Axes, image: Any, groups: Groups | None) -> None:
    if groups is None:
        color_bar(ax, image, "action")
    else:
        legend(ax, [(Patch(color=c), name) for c, name in zip(groups.colors, groups.names, strict=True)], "action")


def action_codes(policy: Policy) -> Index:
    """The action that a policy takes in each state, or -1 where it has none."""
    return policy.model.action_codes(policy.choice)


def are_numbers(labels: Iterable[Any]) -> bool:
    """Whether all of these labels are quantities."""
    return all(issubclass(kind, int | float | np.number) and kind is not bool for kind in set(map(type, labels)))


def _set_title(ax: Axes, words: str, width: float) -> None:
    lines = textwrap.fill(words, max(int(width / 6.2), 12), break_on_hyphens=False, break_long_words=False)
    ax.set_title(lines, fontsize=10.5, loc="left")


def _make_room(ax: Axes) -> None:
    """Only a figure that has been laid out tells how much room long labels have left for the title and the ticks."""
    settled_points(ax)
    whole = ax.get_tightbbox(for_layout_only=True)
    if whole is not None:
        _set_title(ax, ax.get_title("left").replace("\n", " "), (whole.x1 - ax.bbox.x0) * 72 / ax.figure.dpi)
    low, high = sorted(ax.get_xlim())
    ticks = [(at, label) for at, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True) if low <= at <= high]
    boxes = [label.get_window_extent().padded(3) for _, label in ticks]
    step = 1
    is_slanted = any(label.get_rotation() for _, label in ticks)
    while not is_slanted and any(one.overlaps(other) for one, other in pairwise(boxes[::step])):
        step += 1
    if step > 1:
        ax.xaxis.set_major_locator(FixedLocator([at for at, _ in ticks[::step]]))


def _tick(value: float, _: object) -> str:
    return f"{value + 0.0:,.12g}" if value == 0 or 1e-4 <= abs(value) < 1e9 else f"{value:.6g}"
