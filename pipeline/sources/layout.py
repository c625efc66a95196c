"""Tells XING's two layouts from a plain export."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jobrec.pipeline.names import Layout, Table
from jobrec.pipeline.schema import xing
from jobrec.pipeline.schema.columns import normalise
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.header import read_header


def detect_layout(files: dict[Table, list[Path]], settings: DataSettings) -> Layout:
    return layout_of(lambda table: read_header(files[table][0], table, settings).names, settings)


def layout_of(header: Callable[[Table], list[str]], settings: DataSettings) -> Layout:
    """`header` gives a table's column names. It is called only if the settings name no layout."""

    def columns(table: Table) -> set[str]:
        return set(map(normalise, header(table)))

    if settings.layout is not None:
        return settings.layout
    with suppress(KeyError):  # A table that comes from the events has no header.
        if (users := columns("users")) >= xing.USER_COLUMNS and (items := columns("items")) >= xing.ITEM_COLUMNS:
            return "xing2017" if xing.ONLY_IN_2017 & (users | items) else "xing2016"
    return "plain"
