import base64
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.report.census import Census, commonest
from jobrec.pipeline.report.facts import (
    Audit,
    AuditGroup,
    Blend,
    Choice,
    Cost,
    Estimate,
    Example,
    Exposure,
    Facts,
    Job,
    Lift,
    Outcome,
    Segment,
)
from jobrec.pipeline.report.labels import MODELS, task_label
from jobrec.pipeline.report.render import blend_tree, render
from jobrec.pipeline.report.rule_effects import rule_effects
from tests.worlds import EVENTS, build, csv, day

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
        returning=Choice(TEXT, TEXT, {TEXT: 0.1}),
        validation={TEXT: 0.1},
        segments=[Segment("Cold users", True, 1, {"final": 1, TEXT: 2})],
        blends={TEXT: Blend("linear", {"a": 1, "b": 3}), "top": Blend("mixed", {TEXT: None})},
        ranker={"candidates": candidates, "importance": {TEXT: 1}},
        examples=[Example(TEXT, 1, [("2026-01-01", "click", Job(TEXT, TEXT))], [(1, Job(TEXT, TEXT))])],
    )
    page = render(
        replace(
            facts(hostile),
            generated=TEXT,
            audits=[Audit("jobs", "users", TEXT, 20, [AuditGroup(TEXT, 20, 1, 1, 1, None)])],
            left_out={TEXT: TEXT},
            training={TEXT: [{"training": 1, "held_out": float("nan")}]},
            classifier={"splits": {"time": {TEXT: curves}}, "sweep": {"0.01": [2, 1]}},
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
    assert len(images) == 4 and '<script>"$\\x$求' in "".join(images[1].itertext())


def test_every_model_of_the_presets_has_a_label_of_its_own() -> None:
    names = set()
    for path in (Path(__file__).parents[2] / "configs").glob("*.toml"):
        preset = tomllib.loads(path.read_text())
        names.update(preset.get("use", []), preset.get("ensembles", []))
    assert "cf_cb" in names and names <= set(MODELS)
    assert len({model.label for model in MODELS.values()}) == len(MODELS)


def test_models_are_shown_by_label_and_a_users_own_name_as_it_is() -> None:
    names = ["popular", "cf_cb", "concept_items", "fm", "my_model"]
    ones = dict.fromkeys(names, 1)
    candidates = {"true_pairs": 1, "held": 1, "per_target": 1, "listed": ones, "alone": ones}
    feature = "Job: distinct users in the last 28 days, as a share of all the users who were active"
    full = replace(
        outcome(5, *names),
        chosen="cf_cb",
        validation={"cf_cb": 0.1},
        segments=[Segment("Users with no events", True, 1, ones | {"final": 1})],
        exposure={name: Exposure(0.5, 0.5, ([0.1, 1], [0.5, 1])) for name in ("final", *names)},
        blends={"cf_cb": Blend("linear", {"concept_items": 1, "fm": 3})},
        ranker={"candidates": candidates, "importance": {feature: 1}},
    )
    page = render(replace(facts(full), left_out={"concept_items": "no text"}, costs=[Cost("Recommend:fm", 1, 1, 1)]))
    text = re.sub(r'<small class="name">.*?</small>|<[^>]*>', " ", page.partition("<body>")[2])
    assert not re.search(r"\b(cf_cb|concept_items|fm|final|ranker)\b", text)
    assert 'Behaviour and content blend <small class="name">cf_cb</small>' in page.partition("<nav>")[0]
    assert "<th>my_model</th>" in page and feature in page
    legend = "".join(ElementTree.fromstring(base64.b64decode(re.findall(r'base64,([^"]*)', page)[0])).itertext())
    assert "Published lists" in legend and "Recent popularity" in legend and "Learned preferences" not in legend


def test_tasks_are_shown_by_label() -> None:
    assert task_label("Recommend:user_knn") == "Make lists: Similar users"
    assert task_label("Ingest:popular") == "Read a file: popular"
    assert task_label("Unknown:fm") == "Unknown:fm"


def test_the_tree_gives_shares_and_lists_an_ensembles_members_once() -> None:
    blends = {"inner": Blend("linear", {"a": 1, "b": 3}), "left": Blend("mixed", {"inner": None})}
    blends["top"] = Blend("linear", {"left": 1, "inner": 1})
    assert blend_tree(blends) == [
        ("top", 0, None),
        ("left", 1, 0.5),
        ("inner", 2, None),
        ("a", 3, 0.25),
        ("b", 3, 0.75),
        ("inner", 1, 0.5),
    ]


def test_gives_the_lift_and_says_when_it_is_noise() -> None:
    lift = Lift(Estimate(5, -1, 9), Estimate(0.5, -0.1, 0.9))
    answer = render(facts(replace(outcome(5, "popular"), lift=lift))).partition("<nav>")[0]
    assert "+50%" in answer and "-10% to +90%" in answer and "cannot tell the two apart" in answer
    assert "generated" not in answer


def test_says_why_there_is_no_lift() -> None:
    assert "Not tested" in render(facts(replace(outcome(0, "popular"), tested=False)))
    assert 'Recent popularity <small class="name">popular</small> did not run' in render(facts(outcome(5)))


def test_charts_account_for_every_row() -> None:
    bars = commonest(pa.chunked_array([[*"abcdefghij", "j", None]]))
    assert bars[0] == ("j", 2) and bars[-2:] == [("(others)", 2), ("(unknown)", 1)]


def test_daily_files_need_not_have_the_same_columns(tmp_path: Path) -> None:
    pq.write_table(pa.table({"id": ["1", "2"], "job_title": ["Cook", "Old"]}), tmp_path / "rows-0.parquet")
    pq.write_table(pa.table({"id": ["2"]}), tmp_path / "rows-1.parquet")
    ingested = {"users": [tmp_path], "items": [tmp_path]}
    census = Census(ingested, IdMaps.of(ingested, sample=1), {"items.job_title": "text"})
    assert [census.job(0), census.job(1)] == [Job("Cook (1)"), Job("Job 2")]


def test_both_models_are_named_if_returning_users_have_their_own() -> None:
    page = render(facts(replace(outcome(5), returning=Choice("personal", "Its reason.", {})))).partition("<nav>")[0]
    assert re.search(
        "history: <b>Re-ranking for returning.*Its reason.*new users: <b>Layered blend.*A reason", page, re.S
    )


def test_the_rules_on_variety_say_what_they_touch() -> None:
    items = csv(
        "item_id,title,company", [(n, "Cook" if n < 3 else f"Job {n}", "Acme" if n < 5 else "Bolt") for n in range(7)]
    )
    world = build(
        {"users": csv("user_id", ["ann"]), "items": items, "interactions": csv(EVENTS, [("ann", 0, "click", day(0))])}
    )
    effects = rule_effects(world.rules, world.settings.rules, world.dataset, world.timeline, world.availability)
    assert [effect.partition(": ")[2] for _, effect in effects[-2:]] == ["2 of 7.", "1 of 2."]
