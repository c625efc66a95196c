"""Copies the data files under a URL. An object with the version that it had last time is not fetched again."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.sieve import Sieve
from jobrec.pipeline.names import SIDES, Table
from jobrec.pipeline.remote.buckets import opened
from jobrec.pipeline.remote.mirror import Facts, Renewal
from jobrec.pipeline.remote.people import user_column, without_people
from jobrec.pipeline.remote.tables import write_parquet
from jobrec.pipeline.remote.uploads import POINTER
from jobrec.pipeline.schema.columns import id_column, our_names, squeezed
from jobrec.pipeline.secrets import Address
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources.files import OTHER_FORMS, find_files, is_readable, is_unused
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.pipeline.sources.header import read_header
from jobrec.pipeline.sources.layout import detect_layout
from jobrec.pipeline.sources.reader import open_file
from jobrec.pipeline.sources.text import is_workbook
from jobrec.pipeline.synth.folder import MARKER

# What file systems call an object's version, best first.
_VERSIONS = ("ETag", "etag", "generation", "md5Hash", "content_md5", "mtime", "LastModified", "last_modified", "modify")
Listing = dict[str, dict[str, Any]]


def fetch_objects(address: Address, settings: Settings, forgotten: Forgotten, renewal: Renewal) -> list[str]:
    """Returns the names of those that were downloaded. The others stay empty: their names show that they are unread."""
    folder, reduced = renewal.mirror.objects, dict[str, Facts]()
    # A copy without forgotten users depends on how the object was read.
    reading = [forgotten.digest, settings.data.model_dump(), settings.rules.block.users] if forgotten else []
    with opened(address, "fetch from") as (system, root):
        listing = list_objects(system, root, address)
        wanted, names = wanted_objects(listing, settings), _digest(sorted(listing))
        versions = {name: _version(listing[name], reading) if name in wanted else "" for name in listing}

        def parts(name: str) -> list[Path]:
            return [renewal.mirror.part(own, folder / name) for own in renewal.earlier(folder / name).get("parts", ())]

        def is_current(name: str) -> bool:
            """A file of which only the header was kept may be needed once others have come or gone."""
            facts = renewal.earlier(folder / name) if all(map(renewal.earlier, parts(name))) else {}
            return (
                versions[name] is not None and facts.get("version") == versions[name] and facts["among"] in ("", names)
            )

        due = {name for name in listing if not is_current(name)}
        downloads = sorted(due & wanted)
        for name in due:
            renewal.upcoming(folder / name).touch()
        with tempfile.TemporaryDirectory() as outside:  # Not even a kill may leave forgotten users under --out.
            data = Path(outside) if forgotten else renewal.upcoming(folder)
            download(system, root, downloads, data)
            after = list_objects(system, root, address) if downloads else {}
            for name in downloads:  # An object is read in parts, which must all be of one version.
                if _version(after.get(name, {}), reading) != versions[name]:
                    raise InputError(f"{address.target}: {name} changed during the fetch. Run again.")
            if forgotten and downloads:
                for name in listing.keys() - downloads:
                    (data / name).parent.mkdir(parents=True, exist_ok=True)
                    (data / name).symlink_to(renewal.upcoming(folder / name) if name in due else folder / name)
                try:
                    reduced = _copy_without(Sieve(forgotten), data, downloads, settings, renewal)
                except InputError as error:
                    raise InputError(str(error).replace(outside, address.target.rstrip("/"))) from None
    for name in listing:
        if name in due:
            own = {"among": names, **reduced[name]} if name in reduced else {"among": ""}
            renewal.add(folder / name, version=versions[name], **own)
        else:
            for path in (folder / name, *parts(name)):
                renewal.keep(path)
    return downloads


def download(system: Any, root: str, names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        system.get_file(f"{root}/{name}", str(folder / name))


def list_objects(system: Any, root: str, address: Address) -> Listing:
    """By their paths below the root. Hidden ones are left out, and with them any path that leads out of it."""
    found = {path.removeprefix(root).lstrip("/"): facts for path, facts in system.find(root, detail=True).items()}
    listing = {
        name: facts
        for name, facts in found.items()
        if name != "jobrec.toml" and all(part and not part.startswith((".", "~")) for part in name.split("/"))
    }
    # Some tools mark a folder with an empty object of its name.
    folders = {str(parent) for name in listing for parent in Path(name).parents}
    # [publish] url may lie inside DATA.
    pointers = [Path(name) for name in listing if Path(name).name == POINTER]
    uploads = [
        own
        for path in pointers
        if str(path.with_name("releases")) in folders
        for own in (path, path.with_name("releases"))
    ]
    listing = {
        name: facts
        for name, facts in listing.items()
        if name not in folders and not any(map(Path(name).is_relative_to, uploads))
    }
    if not listing:
        raise InputError(f"{address.target}: no such folder, or it is empty.")
    return listing


def wanted_objects(listing: Listing, settings: Settings) -> set[str]:
    """Those that a run may open."""
    patterns = [own for each in settings.data.files.values() for own in ([each] if isinstance(each, str) else each)]
    patterns += [MARKER, *map(str, settings.rules.block.files(Path()))]

    def matches(name: str, patterns: list[str]) -> bool:
        return is_unused(Path(name), Path(), [str(Path(own)) for own in patterns])

    return {
        name
        for name in listing
        if matches(name, patterns) or (_is_data(Path(name)) and not matches(name, settings.data.unused))
    }


def _is_data(path: Path) -> bool:
    return is_readable(path) or (path.suffix.lower() == ".log" and not OTHER_FORMS.search(path.name))


def _version(facts: dict[str, Any], reading: list[Any]) -> str | None:
    """None if the file system tells none, and then the object is always fetched."""
    stated = next((facts[name] for name in _VERSIONS if facts.get(name)), None)
    return None if stated is None else _digest([str(stated), facts.get("size"), reading])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _copy_without(sieve: Sieve, data: Path, names: list[str], settings: Settings, renewal: Renewal) -> dict[str, Facts]:
    """A file that may name a user becomes Parquet of its cells, under its own name, without the forgotten users' rows.

    One with several tables is split, and of one that no table reads, only the header is kept. Returns which is which.
    """
    mirror, block = renewal.mirror, settings.rules.block
    reading = settings.data.with_copies(lambda name: renewal.latest(mirror.table(name)))
    files, facts = find_files(data, reading), dict[str, Facts]()
    layout = detect_layout(files, reading)

    def rewrite(name: str, table: Table, target: Path) -> None:
        header, batches = open_file(data / name, table, layout, reading)
        if (user := user_column(header.names, table, reading)) is None:
            blocked = [squeezed(column) for column, own in block.users.items() if own == name]
            if data / name in files.get(table, ()):  # Ingest's error comes now, before any user's row is stored.
                our_names(header.names, table, reading, str(data / name))
            user = next((n for n, own in enumerate(header.names) if squeezed(own) in blocked), None)
        named = [position for position, own in enumerate(header.names) if own]
        rows = (without_people(pa.record_batch(own.cells, header.names), user, sieve) for own in batches())
        write_parquet((own.select(named) for own in rows), _text_schema(header.names), renewal.upcoming(target))

    for name in names:
        source, target = data / name, mirror.objects / name
        tables = [table for table, paths in files.items() if source in paths]
        if not tables:
            tables.extend([side for side in SIDES if name in getattr(block, side).values()][:1])
        has_users = is_workbook(source) or any(id_column(table) != "item_id" for table in tables)
        if name == MARKER or (tables and not has_users):
            shutil.copyfile(source, renewal.upcoming(target))
        elif len(tables) == 1:
            rewrite(name, tables[0], target)
        else:
            for table in tables:
                rewrite(name, table, mirror.part(table, target))
                renewal.add(mirror.part(table, target))
            facts[name] = {"parts": tables}
            with suppress(InputError):
                if not sieve.found(pa.array(first_row := read_header(source, None, reading).names)):
                    write_parquet((), _text_schema(first_row), renewal.upcoming(target))
    return facts


def _text_schema(header: list[str]) -> pa.Schema:
    return pa.schema((name, pa.string()) for name in header if name)
