import base64
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.report.census import Census, commonest
from jobrec.pipeline.report.facts import Blend, Cost, Estimate, Example, Facts, Lift, Outcome, Segment
from jobrec.pipeline.report.render import render

TEXT = '<script>"$\\x$\x01求'
SCORES = dict.fromkeys(["score_2016", "score_2017", "precision", "recall", "ndcg", "map", "coverage"], 0.5)


def outcome(targets: int, *models: str) -> Outcome:
    return Outcome("jobs", "stack", "A reason.", {name: SCORES | {"targets": targets} for name in ("final", *models)})


def facts(only: Outcome) -> Facts:
    return Facts([only], {"test": 0, "final": 604_800}, 7, costs=[Cost("Plan", None, 0, 0)])


def test_users_text_is_escaped_in_the_page_and_its_figures() -> None:
    curves = {"roc": [[0, 1], [0, 1]], "precision_recall": [[0, 1], [1, 0]], "confusion": [[0, 0], [1, 2]], "auc": 0.5}
    candidates = {"true_pairs": 0, "held": 0, "per_target": 0, "listed": {TEXT: 0}, "alone": {TEXT: 0}}
    hostile = replace(
        outcome(5, TEXT),
        chosen=TEXT,
        reason=TEXT,
        validation={TEXT: 0.1},
        segments=[Segment("Cold users", True, 1, {"final": 1, TEXT: 2})],
        blends={TEXT: Blend("linear", {"a": 1, "b": 3}), "top": Blend("mixed", {TEXT: None})},
        ranker={"candidates": candidates, "importance": {TEXT: 1}},
        examples=[Example(TEXT, 1, [("2026-01-01", "click", TEXT)], [(1, TEXT)])],
    )
    page = render(
        replace(
            facts(hostile),
            generated=TEXT,
            left_out={TEXT: TEXT},
            training={TEXT: [{"training": 1, "held_out": float("nan")}]},
            classifier={"splits": {"time": {"fm": curves}}, "sweep": {"0.01": [2, 1]}},
            charts={TEXT: [(TEXT, 1)]},
            columns={TEXT: TEXT},
            rules=[(TEXT, TEXT)],
            dropped=[(TEXT, TEXT, 1)],
            costs=[Cost(TEXT, 1, 1, 1)],
        )
    )
    assert "<script" not in page and "&lt;script&gt;&#34;" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)', page)]
    stack = "".join(images[0].itertext())
    assert len(images) == 5 and '<script>"$\\x$求 (linear)' in stack and "75%" in stack


def test_opens_with_the_lift_and_says_when_it_is_noise() -> None:
    lift = Lift(Estimate(5, -1, 9), Estimate(0.5, -0.1, 0.9))
    answer = render(facts(replace(outcome(5, "popular"), lift=lift))).partition("<nav>")[0]
    assert "+50%" in answer and "-10% to +90%" in answer and "cannot tell the two apart" in answer
    assert "generated" not in answer


def test_says_why_there_is_no_lift() -> None:
    assert "Not tested" in render(facts(replace(outcome(0, "popular"), tested=False)))
    assert "<code>popular</code> did not run" in render(facts(outcome(5)))


def test_charts_account_for_every_row() -> None:
    bars = commonest(pa.chunked_array([[*"abcdefghij", "j", None]]))
    assert bars[0] == ("j", 2) and bars[-2:] == [("(others)", 2), ("(unknown)", 1)]


def test_daily_files_need_not_have_the_same_columns(tmp_path: Path) -> None:
    pq.write_table(pa.table({"id": ["1", "2"], "job_title": ["Cook", "Old"]}), tmp_path / "rows-0.parquet")
    pq.write_table(pa.table({"id": ["2"]}), tmp_path / "rows-1.parquet")
    census = Census({"users": [tmp_path], "items": [tmp_path]}, {"items.job_title": "text"}, sample=1)
    assert [census.job(0), census.job(1)] == ["Cook (1)", "Job 2"]
