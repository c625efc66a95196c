"""Matplotlib figures, each as an SVG image in a data URL. Margins are fixed, as automatic layout is slow."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY
from jobrec.pipeline.report.facts import Exposure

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
LONGEST_LABEL = 48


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
    axes = _lines(
        {name: (range(1, len(each) + 1), each) for name, each in by_name.items()}, "Pass over the data (epoch)", "Loss"
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _address(axes)


def concentration(exposures: Mapping[str, Exposure], entries: str) -> str:
    lines = {name: exposure.curve for name, exposure in exposures.items()}
    axes = _lines(lines, f"Share of the {entries}, most often listed first", "Their share of all places in the lists")
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)


def hit_rates(points: Sequence[tuple[str, float, float]], ours: str, baseline: str) -> str:
    """Each point is a time, and the two rates."""
    moments, *rates = zip(*points, strict=True)
    days = [datetime.fromisoformat(moment).timestamp() / DAY for moment in moments]
    lines = {name: (days, own) for name, own in zip((ours, baseline), rates, strict=True)}
    axes = _lines(lines, "Day on which the lists' log ended", "")
    axes.set(xlim=(days[0] - 1, days[-1] + 1), ylim=(0, 1.15 * max(map(max, rates)) or 1))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda day, _: utc(day * DAY)[5:10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)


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
