"""The `jobrec` command. Slow imports are inside the commands, so that a cached run starts at once."""

import shlex
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.secrets import concealed, is_url
from jobrec.pipeline.sources.files import entries_of, files_of
from jobrec.tasks import runner, selection
from jobrec.tasks.cli import forget_command, serving_commands, terminal
from jobrec.tasks.cli.status import statuses
from jobrec.tasks.connecting import Fetch
from jobrec.tasks.errors import GateError, TaskError
from jobrec.tasks.runtime import destinations, forgetting, ledger
from jobrec.tasks.runtime.addresses import local_path
from jobrec.tasks.runtime.cache import read_table
from jobrec.tasks.runtime.disk import keeping_private, private_bits
from jobrec.tasks.runtime.release import RUN_RECORD, Release, history_of

EXIT_CODES = {TaskError: 1, InputError: 2, GateError: 3}
Data = Annotated[str, Argument(help="The folder with users.csv, items.csv and interactions.csv, or its URL.")]
Out = Annotated[Path, Option(help="The folder for outputs and the cache.")]
Config = Annotated[str | None, Option(help="A TOML file, or the name of a preset.")]
Overrides = Annotated[list[str] | None, Option("--set", help="A setting, as key=value. May be repeated.")]
Sample = Annotated[float | None, Option(help="Keep this share of the users, with all their events.")]
AsOf = Annotated[
    str | None,
    Option(help="Make the lists for this time (2026-03-04T09:30Z) or now. By default now, unless the log is old."),
]
Only = Annotated[str | None, Option(help="Run only this task, and the uncached tasks that it needs.")]
Force = Annotated[str | None, Option(help="Rebuild this task, and what depends on it.")]
Ignored = Annotated[str | None, Option(hidden=True)]
app = typer.Typer(
    help="Jobs for each user and candidates for each job, from a job board's exports or database.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


class Year(StrEnum):
    xing2016 = "2016"
    xing2017 = "2017"


class Format(StrEnum):
    plain = "plain"
    xing2016 = "xing2016"
    xing2017 = "xing2017"


@app.command("update", help="Make new lists from newer data with the published model, or a full run if need be.")
@app.command("run", help="Make the lists, the metrics and the report. Finished tasks are reused.")
def run(
    command: typer.Context,
    data: Data,
    out: Out = Path("output"),
    config: Config = None,
    settings: Overrides = None,
    sample: Sample = None,
    as_of: AsOf = None,
    workers: Annotated[
        int | None, Option(min=1, help="How many tasks run at once. By default, as many as the cores and memory allow.")
    ] = None,
    memory: Annotated[
        int | None, Option(min=1, help="Gigabytes of memory for all running tasks. By default, 80% of the machine's.")
    ] = None,
    task: Only = None,
    force: Force = None,
    fail_under: Annotated[
        float | None,
        Option(min=0, help="Publish only if the test score is at least this many times the popularity baseline's."),
    ] = None,
    scheduler_url: Annotated[str | None, Option(help="The address of a Luigi scheduler (luigid).")] = None,
    dask_address: Annotated[
        str | None, Option(help="The scheduler address of a Dask cluster whose workers can reach --out.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Show Luigi's log.")] = False,
) -> None:
    execute = runner.update if command.info_name == "update" else runner.run
    with terminal.task_progress() as listener:
        result = execute(
            data,
            out,
            config=config,
            settings=settings or [],
            sample=sample,
            as_of=as_of,
            workers=workers,
            memory=memory,
            task=task,
            force=force,
            fail_under=fail_under,
            scheduler_url=scheduler_url,
            dask_address=dask_address,
            verbose=verbose,
            listener=listener,
        )
    if task and task.lower() != "pipeline":
        terminal.console.print(f"{task} is up to date. Run without --task to bring the outputs up to date.")
    else:
        terminal.show_result(result)


@app.command("status")
def show_status(
    data: Data,
    out: Out = Path("output"),
    config: Config = None,
    settings: Overrides = None,
    sample: Sample = None,
    as_of: AsOf = None,
    task: Only = None,
    force: Force = None,
    workers: Ignored = None,
    memory: Ignored = None,
    fail_under: Ignored = None,
    scheduler_url: Ignored = None,
    dask_address: Ignored = None,
) -> None:
    """Show whether each task is cached, failed or due, and why. Takes the options of `run`, and changes nothing."""
    terminal.show_statuses(
        statuses(selection.root_parameters(data, out, config, settings or [], sample, as_of), task, force)
    )


@app.command("history")
def show_history(out: Out = Path("output")) -> None:
    """Show the published releases, and how each one's lists did on the events that followed."""
    if not (entries := history_of(local_path(out))):
        raise InputError(f"{out} has no history. Each run or update adds to it.")
    terminal.show_history(entries)


@app.command()
def rollback(out: Out = Path("output")) -> None:
    """Publish the release before the current one again. A running service follows."""
    with refusing_os_errors(out), forgetting.postponed(local_path(out)):
        release = Release(local_path(out)).roll_back()
        sent, faults = destinations.resend(local_path(out))
    published = read_table(release / RUN_RECORD).get("published")
    terminal.console.print(f"The outputs in {out} are again those published at {published}.", soft_wrap=True)
    for target in sent:
        terminal.console.print(f"So are those in {target}.", soft_wrap=True)
    if faults:
        faults.append("That may still have the newer lists. Send the older with `jobrec run DATA --task Publish`.")
        raise InputError("\n".join(faults))


@app.command()
def clean(out: Out = Path("output")) -> None:
    """Delete old cache entries. Keeps those of the latest run, the published outputs and runs in progress."""
    with refusing_os_errors(out):
        terminal.console.print(
            f"Freed {ledger.clean(local_path(out)) / 1e6:,.1f} MB in {out / 'cache'}", soft_wrap=True
        )


@app.command()
def tune(
    data: Data,
    out: Out = Path("output"),
    config: Config = None,
    settings: Overrides = None,
    minutes: Annotated[float, Option(min=0, help="No trial starts after this long.")] = 10,
    trials: Annotated[int | None, Option(min=1, help="Stop after this many trials, if time is left.")] = None,
) -> None:
    """Search model and ensemble settings on the validation folds. Run it again to continue the search."""
    from jobrec.tasks import tuning

    if Fetch(**selection.root_parameters(data, out, config, settings or [], None, None)).request.remote.source:
        runner.run(data, out, config=config, settings=settings or [], task="Fetch")  # Once, for all the trials.
    written = tuning.tune(Path(data), out, config, settings or [], minutes * 60, trials, terminal.console.print)
    command = shlex.join(["jobrec", "run", concealed(data), "--out", str(out), "--config", str(written)])
    terminal.console.print(f"Use the best settings with: {command}", soft_wrap=True)


@app.command()
def init(
    data: Annotated[str, Argument(help="The folder of exports, its URL, or a database's URL.")],
    into: Annotated[Path, Option(help="With a URL, the folder for jobrec.toml.")] = Path(),
) -> None:
    """Write a commented DATA/jobrec.toml that shows how each file and column is read."""
    if is_url(data):
        from jobrec.pipeline.remote.init import write_remote_config

        terminal.console.print(write_remote_config(data, into), soft_wrap=True)
        return
    from jobrec.pipeline.ingest.init import write_config

    with keeping_private(private_bits(files_of(filter(Path.exists, entries_of(local_path(data)))), Path(data))):
        terminal.console.print(f"Wrote {write_config(Path(data))}", soft_wrap=True)


@app.command()
def synth(
    folder: Annotated[Path, Argument(help="Where to write the files.")],
    layout: Annotated[Format, Option("--format", help="The layout of the files.")] = Format.plain,
    scale: Annotated[float, Option(help="1 is the size of the XING challenges.")] = 0.01,
    seed: int = 0,
    description_bytes: Annotated[int, Option(help="Give each posting a description of about this size.")] = 0,
) -> None:
    """Generate synthetic exports of a simulated job board."""
    from jobrec.pipeline.synth.generate import generate

    with terminal.progress_bars() as progress:
        bar = progress.add_task("Generating", total=1)
        rows = generate(
            local_path(folder),
            layout.value,
            scale,
            seed,
            lambda share: progress.update(bar, completed=share),
            description_bytes,
        )
    files = ", ".join(f"{name} ({count:,} rows)" for name, count in rows.items())
    terminal.console.print(f"Wrote generated data, not real people's, to {folder}: {files}", soft_wrap=True)


@app.command()
def score(
    submission: Annotated[Path, Argument(help="On each line an id, a tab, and its list with commas between.")],
    truth: Annotated[Path, Argument(help="A file of the events that followed.")],
    metric: Annotated[Year, Option(help="The year of the challenge.")],
    data: Annotated[Path | None, Option(help="The exports, for premium and paid flags and the target files.")] = None,
) -> None:
    """Score a submission, and name the lines that break the challenge's rules. The last line is the total."""
    from jobrec.pipeline.evaluation import submissions

    result = submissions.score(submission, truth, int(metric), data)
    print(*result.messages, f"{result.total:.4f}", sep="\n")


app.add_typer(forget_command.app)
app.add_typer(serving_commands.app)


def main() -> None:
    # Turn SIGTERM into an exception, so that cleanup code stops the tasks and restores the cursor.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app()
    except tuple(EXIT_CODES) as error:
        print(f"jobrec: {error}", file=sys.stderr)
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
