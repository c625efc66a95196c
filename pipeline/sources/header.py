"""Finds a file's header row and separator from its first lines."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import Table
from jobrec.pipeline.schema.columns import REQUIRED, TARGETS, match_columns, missing_columns
from jobrec.pipeline.schema.limits import MAX_TITLE_ROWS
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.text import detect_encoding, is_json, is_parquet, is_workbook, open_text

_SEPARATORS = ",\t;|"
_HEAD_LENGTH = 1 << 17


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str = ","
    line: int = 0  # The data starts after this many lines.

    def place(self, path: Path) -> str:
        return f"{path}, line {self.line}" if self.line else str(path)


def read_header(path: Path, table: Table | None, settings: DataSettings) -> Header:
    """The header row. If `table` is None or its columns are not found, the row that looks most like a header."""
    if is_parquet(path):
        from jobrec.pipeline.sources.typed import column_names, open_parquet  # Too slow an import for a cached run.

        with open_parquet(path) as file:
            return Header(column_names(file.schema_arrow))
    if is_workbook(path):
        from jobrec.pipeline.sources.workbook import open_sheet

        return open_sheet(path, table, settings).header
    if is_json(path):
        from jobrec.pipeline.sources.json_lines import JsonLines

        return Header(JsonLines(path).names(most_blocks=1))
    with open_text(path, settings.encoding or detect_encoding(path, head_only=True)) as (text, _):
        head = text.read(_HEAD_LENGTH)
    header = find_header(head, table, settings)
    if header is None:
        raise InputError(f"{path}, line 1: the file is empty; it needs at least a header.")
    return header


def find_header(head: str, table: Table | None, settings: DataSettings, separators: str = _SEPARATORS) -> Header | None:
    """The first row that holds the table's required columns, under the separator that splits it most."""
    rows = {separator: list(_rows(head, separator)) for separator in separators}
    tables = [body for split in rows.values() if (body := _without_titles(split))]
    if not tables:
        return None
    body = max(tables, key=lambda body: len(body[0].names))
    if table is not None:
        for row in sorted((row for split in rows.values() for row in split), key=lambda r: (r.line, -len(r.names))):
            found = match_columns(row.names, table, settings)
            # Below a row that could be the header, a cell "ID" is more likely a value (Idaho, Indonesia).
            in_body = row.line > body[0].line and len(body[0].names) > 1
            if not missing_columns(found, table) and not (
                in_body and {row.names[n].lower() for n in found.values()} == {"id"}
            ):
                return row
    if table in TARGETS and _are_bare_ids(body):
        return Header([*REQUIRED[table], *body[0].names[1:]], body[0].separator, body[0].line - 1)
    return body[0]


def _rows(head: str, separator: str) -> Iterator[Header]:
    reader = csv.reader(io.StringIO(head, newline=None), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # A wrong separator can make nonsense of the quotes.
        for cells in islice(reader, MAX_TITLE_ROWS + 1):
            if "".join(cells).strip():
                yield Header([cell.strip() for cell in cells], separator, reader.line_num)


def _without_titles(rows: list[Header]) -> list[Header]:
    """The rows from the first one that fills most of the table's width."""
    rows = [row for row in rows if not re.match(r"#\s|sep=|```", row.names[0])]
    if not rows:
        return []
    width = median_high(len(row.names) for row in rows)
    filled = max(sum(map(bool, row.names[:width])) for row in rows)
    full = (n for n, row in enumerate(rows) if len(row.names) >= width and 2 * sum(map(bool, row.names)) > filled)
    return rows[next(full, 0) :]


def _are_bare_ids(rows: list[Header]) -> bool:
    """Whether this is a single column of ids with no header: its first row looks like the others."""
    if any(rows[0].names[1:]):
        return False
    first, *others = [row.names[0] for row in rows]
    if not others:
        return True
    only_first_has_space = " " in first and not any(" " in other for other in others)
    only_first_lacks_digits = not re.search(r"\d", first) and all(re.search(r"\d", other) for other in others)
    return not (only_first_has_space or only_first_lacks_digits)
