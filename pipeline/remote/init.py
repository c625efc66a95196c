"""`jobrec init URL`: surveys a sample of a database's tables, or a bucket's files, as it does a folder."""

import os
import re
import shlex
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

import tomli_w

from jobrec.pipeline.errors import InputError, refusing_os_errors
from jobrec.pipeline.ingest.init import write_config
from jobrec.pipeline.names import SideName
from jobrec.pipeline.remote.buckets import opened
from jobrec.pipeline.remote.database import connected
from jobrec.pipeline.remote.objects import download, list_objects, wanted_objects
from jobrec.pipeline.remote.tables import write_parquet
from jobrec.pipeline.schema.guesses import guess_table
from jobrec.pipeline.schema.personal import has_personal_name
from jobrec.pipeline.secrets import VARIABLE, Address, sqlite_file
from jobrec.pipeline.settings.schema import Settings

SAMPLE_ROWS = 50_000
_CREDENTIAL = re.compile(r"passw|api_?key|(?<![a-z])(secret|token|salt|otp)s?(?![a-z])", re.IGNORECASE)
_FILES = re.compile(r"^\[data\.files\]\n(.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)


def write_remote_config(url: str, folder: Path) -> str:
    """Writes `folder`/jobrec.toml, and returns what to tell the user."""
    address, path = Address("jobrec init", url), folder / "jobrec.toml"
    if path.exists():
        raise InputError(f"{path}: already exists, and is left as it is. Move it away to write a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        if address.url().lower().startswith(("postgres", "sqlite")):
            queries, setting = _sample_tables(address, Path(scratch)), _url_setting(address)
            text = _with_queries(write_config(Path(scratch)).read_text("utf-8"), setting, queries)
            unset = [name for name in VARIABLE.findall(setting) if name not in os.environ]
            advice = f"Put the URL in the environment variable {unset[0]}, and then run" if unset else "Run"
            command = ["jobrec", "run", str(folder)]
        else:
            with opened(address, "fetch from") as (system, root):
                download(system, root, wanted_objects(list_objects(system, root, address), Settings()), Path(scratch))
            text, advice = write_config(Path(scratch)).read_text("utf-8"), "Run"
            command = ["jobrec", "run", address.shown, "--config", str(path)]
    with refusing_os_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace(f"{scratch}/", ""), "utf-8")
    return f"Wrote {path}\n{advice}: {shlex.join(command)}"


def _url_setting(address: Address) -> str:
    """A URL with a password is not written down."""
    if VARIABLE.search(address.shown) and address.shown == address.given:
        return address.given
    if path := sqlite_file(address, Path.cwd()):
        return f"sqlite:///{path}"
    if address.shown == address.given:
        return address.given
    names = sorted(name for name, value in os.environ.items() if value == address.given and name != "_")
    return f"${{{names[0] if names else 'BOARD_DB'}}}"


def _sample_tables(address: Address, folder: Path) -> dict[str, str]:
    """Returns each file's query. Columns whose names look personal or secret are never read."""
    queries: dict[str, str] = {}
    with connected(address, Path.cwd()) as database, address.guarded("read"):
        database.begin_reading()
        for table, bare in database.table_names().items():
            file = f"{re.sub(r'[^\w -]', '_', bare).lstrip('_ -')}.parquet"
            if file in queries or bare.startswith("jobrec_"):
                continue
            names = database.query(f"select * from {table}").schema.names
            side: SideName = "items" if guess_table(bare) == "items" else "users"
            kept = [own for own in names if not (has_personal_name(own, side) or _CREDENTIAL.search(own))]
            if kept:
                queries[file] = f"select {', '.join(map(database.quoted, kept))} from {table}"
                sample = database.query(f"{queries[file]} limit {SAMPLE_ROWS}")
                write_parquet((batch for batch, _ in sample.rows()), sample.schema, folder / file)
    if not queries:
        raise InputError(f"{address.target} has no table that this user may read.")
    return queries


def _with_queries(survey: str, url: str, queries: dict[str, str]) -> str:
    """The survey's section on files becomes one on queries."""

    def line(text: str) -> str:
        with suppress(tomllib.TOMLDecodeError, ValueError, KeyError):
            ((table, files),) = tomllib.loads(text.removeprefix("# ")).items()
            remark = "  # GUESS" * text.endswith("GUESS")
            if isinstance(files, list):
                named = (tomli_w.dumps({Path(file).stem: queries[file]}).strip() for file in files)
                return "\n".join(f"{table}.{own}{remark}" for own in named)
            return tomli_w.dumps({table: queries[files]}).strip() + remark
        return text.replace("which file is it", "which query gives it").replace(".parquet", "")

    def section(found: re.Match[str]) -> str:
        return f"[data.sql]\n{tomli_w.dumps({'url': url})}" + "\n".join(map(line, found[1].split("\n")))

    note = f"# The guesses are from the first {SAMPLE_ROWS:,} rows of each table, less its personal columns.\n"
    return _FILES.sub(section, survey).replace("this folder", "this database", 1).replace("\n", f"\n{note}", 1)
