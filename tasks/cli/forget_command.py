"""`jobrec forget`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jobrec.pipeline.messages import listed
from jobrec.tasks.runtime import forgetting

app = typer.Typer()


@app.command()
def forget(
    user_ids: Annotated[list[str], Argument(metavar="USER_ID", help="The users' ids, as the exports have them.")],
    out: Annotated[Path, Option(help="The folder for outputs and the cache.")] = Path("output"),
) -> None:
    """Erase people from the cache, every kept release and the service's journal, and keep them out for good."""
    result = forgetting.forget(user_ids, out, on_wait=lambda: print("Waiting for the run in progress.", flush=True))
    for path in result.removed:
        print(f"jobrec: {path} was damaged and could not be searched, so it was deleted.", file=sys.stderr)
    if result.found:
        print(f"Erased {len(result.found):,} {'user' if len(result.found) == 1 else 'users'} from {out}.")
    if result.unknown:
        print(f"Not found in any release or in the journal: {listed(result.unknown)}.")
    for target in result.sent:
        print(f"The lists in {target} are without them too.")
    for target in result.former:
        print(f"jobrec: lists were once sent to {target}, which was not changed. Delete them there.", file=sys.stderr)
    print("Runs and the service will leave out every id that you gave. The exports are not changed.")
