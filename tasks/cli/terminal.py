"""Progress bars, the closing table, and the state of each task."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from jobrec.pipeline.names import RECENT_DAYS
from jobrec.pipeline.report import history
from jobrec.tasks.cli.status import Status
from jobrec.tasks.runner import Result
from jobrec.tasks.runtime import destinations
from jobrec.tasks.runtime.events import TaskEvent
from jobrec.tasks.runtime.release import RUN_RECORD, history_of

TITLES = {"jobs": "Jobs for each user", "push": "Candidates for each job"}
QUERIES = {"jobs": "users", "push": "jobs"}
COLUMNS = ("score_2016", "score_2017", "precision", "recall", "ndcg", "map", "coverage")
CLOCKS = {
    "history": f"That is over {RECENT_DAYS} days ago, so the lists are made as of the log's end.",
    "real": "The lists are as of the time that they were made, {}.",
    "fixed": "The lists are as of {}.",
}
EMPTY = "Every possible entry is ruled out by closing dates, rules, caps or earlier events."
STYLES = {"cached": "dim", "due": "", "failed": "red"}
WAITING = "Waiting: luigid has given the remaining tasks, or their resources, to another run, or is paused."
console = Console(markup=False, highlight=False, emoji=False)


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def task_progress() -> Iterator[Callable[[TaskEvent], None]]:
    """A bar for the run and one for each running task; a line for each finished task, which suits logs too."""
    with progress_bars() as progress:
        bars: dict[str, TaskID] = {}
        overall = progress.add_task("All tasks")
        previous = ""

        def listen(event: TaskEvent) -> None:
            nonlocal previous
            name, is_repeat = event.get("task", ""), event["event"] == previous
            previous = event["event"]
            if event["event"] == "waiting" and not is_repeat:
                console.print(WAITING, soft_wrap=True)
            elif event["event"] == "full_run":
                console.print(f"Making a full run, since {event['cause']}.", soft_wrap=True)
            elif event["event"] == "due":
                progress.update(overall, total=len(event["tasks"]) + 1, completed=0)
            elif event["event"] == "started":
                bars[name] = progress.add_task(f"  {name}", total=None)
            elif event["event"] == "progress" and name in bars:
                progress.update(bars[name], total=1.001, completed=event["share"])
            elif name in bars:
                seconds = next(bar.elapsed for bar in progress.tasks if bar.id == bars[name])
                progress.remove_task(bars.pop(name))
                progress.advance(overall)
                console.print(f"{event['event']:>7} {name} ({seconds:.1f} s)", style="dim")

        yield listen


def show_result(result: Result) -> None:
    summary, scores = json.loads((result.out / "summary.json").read_text()), result.metrics
    entries = history_of(result.out)
    is_update = json.loads((result.out / RUN_RECORD).read_text())["kind"] == "update"
    for direction, published in ({} if is_update else summary["exported"]).items():
        if (returning := summary["exported_for_returning"].get(direction, published)) != published:
            published += f" ({returning} for returning users)"
        if scores[direction]["final"]["ndcg"] is not None:
            console.print(_table(direction, scores[direction], published))
        else:
            console.print(
                f"{TITLES[direction]}: not tested, since too few {QUERIES[direction]} had an event in the test period; "
                f"final is {published}"
            )
    notes = [f"Column {name} is {kind}." for name, kind in summary["columns"].items() if kind.startswith("left out")]
    notes += [f"{name} is left out: {lack}." for name, lack in summary["left_out"].items()]
    notes += [f"{name} was not read. If it should be, list it in the setting data.files." for name in result.unread]
    notes += [f"Inactive or withdrawn {side}, in no list: {n:,}." for side, n in summary["inactive"].items() if n]
    if accounts := summary["crawlers"]["accounts"]:
        share = summary["crawlers"]["share"]
        notes.append(f"Accounts set aside as too active to be a person: {accounts:,}, with {share:.1%} of the events.")
    for why, rows in summary["rejected"].items():
        notes.append(f"{rows:,} {'row is' if rows == 1 else 'rows are'} in rejects.csv ({why}).")
    for direction, lists in summary["lists"].items():
        if not lists["targets"]:
            notes.append(_why_no_lists(direction, result))
        elif lists["empty"]:
            notes.append(f"{TITLES[direction]}: {lists['empty']:,} of {lists['targets']:,} lists are empty. {EMPTY}")
    notes += [f"{path} changed after it was read. Run again to take in the change." for path in result.changed]
    is_new = bool(set(result.ran) - {"Fetch", "Publish"})
    if is_new and (replaced := [own for own in entries[:-1] if not own.rolled_back]):
        notes += [_hindsight(direction, own) for direction, own in replaced[-1].scores.items() if own.are_telling]
    if result.why_full_run and not is_new:
        notes.append(f"A full run was called for, since {result.why_full_run}.")
    notes.append(f"The log ends at {summary['log_end']}. {CLOCKS[summary['clock']].format(summary['as_of'])}")
    notes.append(f"{'Outputs are' if is_new else 'Nothing to do: the outputs are current,'} in {result.out}")
    if "Publish" in result.ran:
        notes += [f"They were sent to {target}" for target in destinations.holding(result.out)]
    console.print("\n".join(notes), soft_wrap=True)


def show_history(entries: list[history.Entry]) -> None:
    by_title = {TITLES[direction]: rows for direction, rows in history.list_rows(entries).items()}
    for title, (headings, *rows) in ({"Releases": history.release_rows(entries)} | by_title).items():
        table = _plain_table(title)
        table.add_column(headings[0], no_wrap=True)
        for heading in headings[1:]:
            table.add_column(heading, justify="right")
        for row in rows:
            table.add_row(*row)
        console.print(table, "")
    for own in reversed(entries):
        if own.why_full_run:
            console.print(f"The update at {own.published} made a full run, since {own.why_full_run}.", soft_wrap=True)


def _hindsight(direction: str, scores: history.Scores) -> str:
    ours, popular = (f"{own.in_top_10 / scores.acted:.1%}" for own in (scores.final, scores.popular))
    return (
        f"{TITLES[direction]}: of {scores.acted:,} {QUERIES[direction]} with a positive event since the last lists, "
        f"{ours} had a match in their top ten ({popular} with popularity)."
    )


def show_statuses(statuses: Iterable[Status]) -> None:
    for each in statuses:
        console.print(f"{each.state:<7} {each.task:<32} {each.why}".rstrip(), style=STYLES[each.state], soft_wrap=True)


def _why_no_lists(direction: str, result: Result) -> str:
    if direction == "jobs":
        return "No job lists were made: every user who should get one is unknown, blocked, inactive or withdrawn."
    days = json.loads((result.out / "run.json").read_text())["settings"]["folds"]["horizon_days"]
    return (
        f"No candidates were made: no open job was posted in the last {days:g} {'day' if days == 1 else 'days'}. "
        "To choose the jobs, list them in target_items.csv."
    )


def _plain_table(title: str) -> Table:
    return Table(title=title, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)


def _table(direction: str, models: dict[str, Any], published: str) -> Table:
    title = f"{TITLES[direction]}: {models['final']['targets']:,} test {QUERIES[direction]}; final is {published}"
    table = _plain_table(title)
    table.add_column("model", no_wrap=True)
    shown = [name for name in COLUMNS if name != ("score_2017" if direction == "jobs" else "score_2016")]
    for name in shown:
        table.add_column(name, justify="right")
    for model, figures in models.items():
        cells = (f"{figures[name]:,.0f}" if name.startswith("score") else f"{figures[name]:.4f}" for name in shown)
        table.add_row(model, *cells, style="bold" if model == "final" else None)
    return table
