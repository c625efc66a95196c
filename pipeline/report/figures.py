"""Matplotlib figures, each as the address of an inline SVG image. Margins are fixed: a layout engine draws twice."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from jobrec.pipeline.report.facts import Blend, Exposure

Line = tuple[Sequence[float], Sequence[float]]

WIDTH = 4.4  # Inches: legible on a phone, and two abreast on a desktop.
COLOURS = ["#1f6fb2", "#d9822b", "#2e8b6b", "#a04f9c", "#c8423f", "#6b7480"]
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser draws the text, in whatever script it is.
    "svg.hashsalt": "jobrec",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "legend.frameon": False,
}
LONGEST_LABEL = 28


@contextmanager
def style() -> Iterator[None]:
    """Figures must be drawn inside this."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def curves(lines: Mapping[str, Line], x_label: str, y_label: str) -> str:
    """For curves in the unit square, such as ROC."""
    axes = _lines(lines, x_label, y_label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return _address(axes)


def losses(by_name: Mapping[str, Sequence[float]]) -> str:
    axes = _lines({name: (range(1, len(each) + 1), each) for name, each in by_name.items()}, "Epoch", "Loss")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _address(axes)


def concentration(exposures: Mapping[str, Exposure], entries: str) -> str:
    lines = {name: exposure.curve for name, exposure in exposures.items()}
    axes = _lines(lines, f"Share of the {entries}, most listed first", "Share of all places in lists")
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)


def stack(blends: Mapping[str, Blend]) -> str:
    """A tree, with each member's share of its ensemble's weight."""
    rows = _tree(blends)
    axes = Figure(figsize=(WIDTH, 0.22 * len(rows) + 0.05)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6))
    axes.set_axis_off()
    indent = min(0.045, 0.25 / max(depth + 1 for _, depth, _, _ in rows))
    for row, (name, depth, parent, share) in enumerate(rows):
        left, blend = 0.01 + indent * depth, blends.get(name)
        label = f"{_label(name)} ({blend.kind})" if blend and blend.kind != name else _label(name)
        axes.text(left, row, label, va="center", weight="bold" if blend else "normal", size=8.5)
        if depth:
            stem = left - 0.75 * indent
            axes.plot([stem, stem, left - 0.008], [parent + 0.45, row, row], color="#9aa3ad", linewidth=0.8)
        if share is not None:
            bar = [0.72, 0.72 + 0.19 * share], [row, row]
            axes.plot(*bar, color=COLOURS[(depth - 1) % len(COLOURS)], linewidth=8, solid_capstyle="butt")
            axes.text(0.705, row, f"{share:.0%}", va="center", ha="right", size=8.5)
    return _address(axes)


def _tree(blends: Mapping[str, Blend]) -> list[tuple[str, int, int, float | None]]:
    """Name, depth, parent's row and share. An ensemble that is a member twice is opened once."""
    rows: list[tuple[str, int, int, float | None]] = []

    def add(name: str, depth: int, parent: int, share: float | None) -> None:
        opens, row = name in blends and all(name != earlier[0] for earlier in rows), len(rows)
        rows.append((name, depth, parent, share))
        if opens:
            weights = blends[name].weights
            total = sum(abs(weight or 0) for weight in weights.values()) or 1
            for member, weight in weights.items():
                add(member, depth + 1, row, None if weight is None else weight / total)

    for name in reversed(list(blends)):  # The deepest come last in fitting order.
        if not any(name in blend.weights for blend in blends.values()):
            add(name, 0, 0, None)
    return rows


def _lines(lines: Mapping[str, Line], x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(WIDTH, 2.9)).add_axes((0.16, 0.16, 0.8, 0.8))
    axes.set_prop_cycle(color=COLOURS)
    drawn = [axes.plot(x, y, marker="o" if len(x) < 20 else "", markersize=3)[0] for x, y in lines.values()]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=5)
    axes.legend(drawn, [_label(name) for name in lines])
    return axes


def _label(text: str) -> str:
    """A control character would make the SVG invalid."""
    printable = "".join(filter(str.isprintable, text))
    return printable if len(printable) <= LONGEST_LABEL else printable[: LONGEST_LABEL - 1] + "…"


def _address(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    image = io.BytesIO()
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
