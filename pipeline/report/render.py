"""From facts to one self-contained page."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import MIN_TEST_TARGETS, UNCAPPED
from jobrec.pipeline.report import figures
from jobrec.pipeline.report.comparisons import HEAVY_EVENTS, RESAMPLES
from jobrec.pipeline.report.facts import BASELINE, Facts

WORDS = {
    "jobs": {"title": "Jobs for each user", "targets": "users", "entries": "jobs", "score": "2016 score"},
    "push": {"title": "Candidates for each job", "targets": "jobs", "entries": "users", "score": "2017 score"},
}


def render(facts: Facts) -> str:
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
        "change": "{:+,.0%}".format,
        "date": lambda seconds: utc(seconds)[:10],
        "utc": utc,
    }
    templates.globals |= {
        "figures": figures,
        "WORDS": WORDS,
        "BASELINE": BASELINE,
        "UNCAPPED": UNCAPPED,
        "MIN_TEST_TARGETS": MIN_TEST_TARGETS,
        "HEAVY_EVENTS": HEAVY_EVENTS,
        "RESAMPLES": RESAMPLES,
    }
    with figures.style():
        return templates.get_template("page.html").render(facts=facts)
