"""A sheet of an Excel workbook, read by calamine."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import batched, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import listed, quoted
from jobrec.pipeline.names import Table
from jobrec.pipeline.schema.columns import match_columns, missing_columns, squeezed
from jobrec.pipeline.schema.limits import MAX_SHEET_CELLS, MAX_TITLE_ROWS, MAX_WORKBOOK_BYTES
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.batch import Batch, float_text, from_rows
from jobrec.pipeline.sources.files import STEMS
from jobrec.pipeline.sources.header import Header, find_header

_BATCH_ROWS = 10_000
_EXCEL_ROWS = 1 << 20


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: CalamineSheet
    header: Header
    first_row: int  # How many rows lie above the data.

    def batches(self) -> Iterator[Batch]:
        done = self.first_row
        for rows in batched(islice(_rows(self.cells), done, None), _BATCH_ROWS, strict=False):
            yield from_rows(rows, partial(self._place, done), min((done + len(rows)) / self.cells.height, 1))
            done += len(rows)

    def _place(self, before: int, row: int) -> str:
        return f"{self.path}, sheet {quoted(self.cells.name)}, row {before + row + 1}"


def open_sheet(path: Path, table: Table | None, settings: DataSettings) -> Sheet:
    """The sheet that the settings name; else the one that is named like the table, or that has its columns."""
    sheets = filled_sheets(path, table, settings)
    if table is not None and len(sheets) > 1:
        named = [own for own in sheets if squeezed(own.cells.name) in STEMS[table]]
        fitting = [
            own for own in sheets if not missing_columns(match_columns(own.header.names, table, settings), table)
        ]
        if len(named or fitting) != 1:
            raise InputError(
                f"{path}: has the sheets {listed(own.cells.name for own in sheets)}. "
                f"Name the one with the {table} in the setting data.sheets.{table}."
            )
        sheets = named or fitting
    if not sheets:
        raise InputError(f"{path}: the sheet is empty; it needs at least a header.")
    if (sheets[0].cells.end or (0, 0))[0] + 1 == _EXCEL_ROWS:
        raise InputError(
            f"{path}: fills all of Excel's {_EXCEL_ROWS:,} rows, so it was probably cut. Export it as CSV."
        )
    return sheets[0]


def filled_sheets(path: Path, table: Table | None, settings: DataSettings) -> list[Sheet]:
    wanted = settings.sheets.get(table) if table else None
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise InputError(
                    f"{path}: no sheet {quoted(wanted)}, which the setting data.sheets.{table} names. "
                    f"It has {listed(book.sheet_names)}."
                )
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            names = (
                [wanted] if wanted else [own.name for own in book.sheets_metadata if (own.typ, own.visible) == shown]
            )
            cells = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{path}: cannot be read as a workbook, or has a password: {error}.") from None
    return [sheet for own in cells if (sheet := _sheet(path, own, table, settings))]


def _sheet(path: Path, cells: CalamineSheet, table: Table | None, settings: DataSettings) -> Sheet | None:
    """Its header is found as a text file's is."""
    head = io.StringIO()
    rows = [[" ".join(cell.split()) for cell in row] for row in islice(_rows(cells), MAX_TITLE_ROWS + 1)]
    csv.writer(head, quoting=csv.QUOTE_ALL).writerows(rows)
    header = find_header(head.getvalue(), table, settings, separators=",")
    return Sheet(path, cells, Header(header.names), header.line) if header else None


def _rows(cells: CalamineSheet) -> Iterator[list[str]]:
    return ([_text(cell) for cell in row] for row in (cells.iter_rows() if cells.height else ()))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # Excel keeps 15 digits. A longer number is written so that it is refused as an id.
        return float_text(f"{cell:.15g}")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _check_size(path: Path) -> None:
    """calamine holds a sheet's whole rectangle in memory, so one stray cell in a far corner could exhaust it."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                corner = re.search(r'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096).decode(errors="replace"))
            width = reduce(lambda number, letter: 26 * number + ord(letter) - 64, corner[1], 0) if corner else 0
            if corner and width * int(corner[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to cell {corner[1]}{corner[2]}, past the limit of {MAX_SHEET_CELLS:,} "
                    "cells. Delete the unused rows and columns, or save it as CSV."
                )
