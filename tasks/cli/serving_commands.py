"""The commands that use a saved model. Slow imports are inside them, so that a cached run starts at once."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobrec.models import load
from jobrec.pipeline.errors import InputError
from jobrec.tasks.runtime.addresses import local_path
from jobrec.tasks.runtime.disk import keeping_private, private_bits, tighten

if TYPE_CHECKING:
    import pandas as pd

ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="The `model` folder of a run.")]
Profiles = Annotated[Path | None, Option("--users", help="A file of new or changed profiles, or of user ids.")]
Events = Annotated[Path | None, Option(help="A file of these users' events since training.")]
Postings = Annotated[Path | None, Option("--jobs", help="A file of new or changed postings, or of their ids.")]
At = Annotated[str | None, Option(help="List the jobs that are open at this time, such as 2026-03-04 or now.")]
app = typer.Typer()


@app.command()
def recommend(
    model: ModelFolder,
    user: Annotated[list[str] | None, Option(help="Jobs for this user. May be repeated.")] = None,
    profiles: Profiles = None,
    events: Events = None,
    job: Annotated[list[str] | None, Option(help="Candidates for this posting. May be repeated.")] = None,
    postings: Postings = None,
    similar: Annotated[bool, Option("--similar", help="For postings: similar jobs in place of candidates.")] = False,
    count: Annotated[int | None, Option(help="Entries in each list. By default, as in the run.")] = None,
    at: At = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file. By default CSV goes to standard output.")] = None,
) -> None:
    """Make lists from a saved model, with no retraining: jobs for users, candidates for postings, or similar jobs."""
    given = [each for each in (user, profiles, job, postings) if each]
    if len(given) != 1:
        raise InputError("Give one of --user, --users, --job and --jobs.")
    for_users = bool(user or profiles)
    if (similar and for_users) or (events and not for_users) or (at and not (for_users or similar)):
        raise InputError(
            "--events needs --user or --users. --similar needs --job or --jobs. --at does not apply to candidates."
        )
    if out:
        _check_out(out, model, [profiles, events, postings])
    with _notes():
        if for_users:
            frame = load(model).jobs_for(given[0], events, count=count, at=at)
        elif similar:
            frame = load(model).similar_to(given[0], count=count, at=at)
        else:
            frame = load(model).candidates_for(given[0], count=count)
    if frame.empty:
        print("jobrec: Nothing is listed: no match is both open and allowed by the rules.", file=sys.stderr)
    sources = [*model.iterdir(), *filter(None, (profiles, events, postings))]
    _write(frame, out, sources)


@app.command()
def explain(
    model: ModelFolder,
    user: Annotated[str | None, Option(help="The user whose jobs to explain. With --candidate, the candidate.")] = None,
    job: Annotated[
        str | None, Option(help="The job to explain. With --candidate, the job whose candidates to explain.")
    ] = None,
    candidate: Annotated[
        bool, Option("--candidate", help="Explain a posting's candidates, not a user's jobs.")
    ] = False,
    profiles: Profiles = None,
    events: Events = None,
    postings: Postings = None,
    at: At = None,
) -> None:
    """Show what contributes to a score. Given only a user or only a job, show the top parts for its whole list."""
    with _notes():
        if candidate or postings or not (user or profiles):
            if (query := postings or job) is None or (postings and job) or profiles or events or at:
                raise InputError(
                    "Give --user or --users for a user's jobs, or one of --job and --jobs for candidates. "
                    "Candidates take neither --events nor --at."
                )
            frame, entry = load(model).explain_candidate(query, user), user
        elif user and profiles:
            raise InputError("Give one of --user and --users.")
        else:
            frame, entry = load(model).explain_job(profiles or str(user), job, events, at=at), job
    for (query_id, entry_id, rank, score), parts in frame.groupby(list(frame.columns[:4]), sort=False):
        print(f"{frame.columns[0]} {query_id!r}, {frame.columns[1]} {entry_id!r}: rank {rank}, score {score:.4g}")
        for part in (parts if entry else parts[:3]).itertuples():
            print(f"  {part.contribution:+10.4f}  {part.part!s:<28} {part.reason}".rstrip())


@app.command()
def serve(
    out: Annotated[Path, Argument(metavar="DIR", help="The --out folder of a run.")],
    host: Annotated[str, Option(help="The address. Any but loopback needs a token in JOBREC_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port, or 0 for any free one.")] = 8000,
) -> None:
    """Serve live lists over HTTP. New postings and events count at once, and each new release is picked up."""
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InputError("The service needs the extra `serve`. In jobrec's folder, run: pip install '.[serve]'")
    from jobrec.tasks.service import server

    logging.basicConfig(format="jobrec: %(message)s")
    server.log.setLevel(logging.INFO)
    server.serve(local_path(out), host, port)


@contextmanager
def _notes() -> Iterator[None]:
    """Prints Python warnings as plain `jobrec:` messages."""
    with warnings.catch_warnings(record=True) as notes:
        yield
    for note in notes:
        print(f"jobrec: {note.message}", file=sys.stderr)


def _check_out(out: Path, model: Path, inputs: list[Path | None]) -> None:
    local_path(out)
    if out.suffix not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet.")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out}: that is an input of this command. Choose another file.")
    # A run's outputs are symlinks, so writing to one would change the published release.
    if out.is_symlink() and out.resolve().parent == model.resolve().parent:
        raise InputError(f"--out {out}: that is an output of the run. Choose another file.")


def _write(frame: pd.DataFrame, out: Path | None, sources: list[Path]) -> None:
    import pyarrow as pa

    from jobrec.pipeline.outputs import writers

    table = pa.Table.from_pandas(frame, preserve_index=False)
    if out is None:
        sys.stdout.buffer.writelines(writers.csv_blocks(table))
        return
    try:
        with keeping_private(private := private_bits(sources, out)):
            tighten(out.resolve(), private)
            (writers.write_parquet if out.suffix == ".parquet" else writers.write_csv)(table, out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}.") from None
