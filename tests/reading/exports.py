"""Writes small exports and reads them back."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import xlsxwriter

from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import frame_source, read_file
from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.settings.inputs import DataSettings

XING_USERS = (
    "id jobroles career_level discipline_id industry_id country region experience_n_entries_class "
    "experience_years_experience experience_years_in_current edu_degree edu_fieldofstudies"
)
XING_ITEMS = (
    "id title career_level discipline_id industry_id country region latitude longitude employment tags created_at"
)


def write(folder: Path, content: str | bytes, name: str = "export.csv") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(path: Path, sheets: dict[str, list[list[Any]]]) -> Path:
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def read(
    folder: Path, content: str | bytes, table: Table = "items", layout: Layout = "plain", **settings: Any
) -> dict[str, list[Any]]:
    return read_file(write(folder, content), table, layout, DataSettings(**settings)).to_pydict()


def read_frame(frame, table: Table, layout: Layout = "plain", settings: DataSettings | None = None):
    settings = settings or DataSettings()
    return Converter(frame_source(frame, table, settings), table, layout, settings).read()


def tabs(*lines: str) -> str:
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


def seconds(*parts: int) -> int:
    return int(datetime(*parts, tzinfo=UTC).timestamp())
