"""From facts to one self-contained page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import MIN_TEST_TARGETS, UNCAPPED
from jobrec.pipeline.report import figures, history, labels
from jobrec.pipeline.report.comparisons import RESAMPLES
from jobrec.pipeline.report.facts import BASELINE, Blend, Facts
from jobrec.pipeline.report.makeup import CROWDED_JOBS

SHOWN_RELEASES = 14


class TreeRow(NamedTuple):
    name: str
    depth: int
    share: float | None  # Of the weight in the ensemble above it. None at the top, or if that ensemble has no weights.


def blend_tree(blends: Mapping[str, Blend]) -> list[TreeRow]:
    """Each ensemble followed by its members. An ensemble that appears twice has its members listed only once."""
    rows: list[TreeRow] = []

    def add(name: str, depth: int, share: float | None) -> None:
        is_first = all(name != row.name for row in rows)
        rows.append(TreeRow(name, depth, share))
        if name in blends and is_first:
            weights = blends[name].weights
            total = sum(abs(weight or 0) for weight in weights.values()) or 1
            for member, weight in weights.items():
                add(member, depth + 1, None if weight is None else weight / total)

    for name in reversed(list(blends)):  # The ensembles with the most layers are fitted last.
        if not any(name in blend.weights for blend in blends.values()):
            add(name, 0, None)
    return rows


def render(facts: Facts) -> str:
    with figures.style():
        return _templates().get_template("page.html").render(facts=facts)


def with_history(page: str, entries: Sequence[history.Entry]) -> str:
    """Fills the page's two marked places. Users' text cannot hold a mark, since it is escaped."""
    macros = _templates().get_template("history.html").module
    with figures.style():
        for place in ("banner", "releases"):
            start, end = page.index(f"<!--{place}-->") + len(f"<!--{place}-->"), page.index(f"<!--/{place}-->")
            page = page[:start] + str(getattr(macros, place)(entries)) + page[end:]
    return page


def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "whole": "{:,.0f}".format,
        "signed": "{:+,.0f}".format,
        "decimals": "{:.4f}".format,
        "tenths": "{:,.1f}".format,
        "percent": "{:.1%}".format,
        "rounded": lambda share: f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}",
        "spelled": labels.NUMBERS.__getitem__,
        "change": "{:+,.0%}".format,
        "date": lambda seconds: utc(seconds)[:10],
        "utc": utc,
        "model_label": labels.model_label,
        "task_label": labels.task_label,
        "by_label": lambda by_name: {labels.model_label(name): value for name, value in by_name.items()},
        "blend_tree": blend_tree,
    }
    templates.globals |= {
        "figures": figures,
        "history": history,
        "SHOWN_RELEASES": SHOWN_RELEASES,
        "DIRECTIONS": labels.DIRECTIONS,
        "MODELS": labels.MODELS,
        "BLEND_KINDS": labels.BLEND_KINDS,
        "SHARES": labels.SHARES,
        "VERDICTS": labels.VERDICTS,
        "CROWDED_JOBS": CROWDED_JOBS,
        "BASELINE": BASELINE,
        "UNCAPPED": UNCAPPED,
        "MIN_TEST_TARGETS": MIN_TEST_TARGETS,
        "RESAMPLES": RESAMPLES,
    }
    return templates
