"""Settings for reading the exports."""

from typing import Literal

from pydantic import Field

from jobrec.pipeline.names import EventName, FieldKind, Layout, SideName, Table
from jobrec.pipeline.settings.base import Section, Text


class DataSettings(Section):
    """Where the exports are, and what their column and event names mean."""

    layout: Layout | None = Field(
        None, description="`plain`, `xing2016` or `xing2017`. By default detected from the headers."
    )
    files: dict[Table, str | list[str]] = Field(
        {}, description='File names or patterns for a table, relative to DATA: `items = "vacancies.csv"`.'
    )
    columns: dict[Table, dict[str, str]] = Field(
        {}, description='Our name for a column, then yours, per table: `items.item_id = "Job Ref"`.'
    )
    from_events: dict[SideName, list[str]] = Field(
        {},
        description="For a table that has no file, its columns in the interactions: "
        '`items = ["title", "company"]`. With `[]` it has only ids.',
    )
    sheets: dict[Table, str] = Field(
        {}, description="A table's sheet in a workbook. By default the one with its name or its columns."
    )
    events: dict[str, EventName | Literal["ignore"]] = Field(
        {}, description='Your name for an event, then ours or `ignore`: `shortlisted = "bookmark"`.'
    )
    live: dict[SideName, dict[str, list[Text] | Literal["any"]]] = Field(
        {},
        description='The values of a status column that allow a row to be listed: `items.status = ["open"]`. '
        '`"any"` means that the column is not a status.',
    )
    series: dict[SideName, Literal["snapshots", "additions"]] = Field(
        {},
        description="Whether each file of a series is the whole table (`snapshots`) or adds to it (`additions`). "
        "By default inferred from how many ids the files share.",
    )
    unused: list[str] = Field([], description="Names or patterns of files in DATA that belong to no table.")
    encoding: str | None = Field(None, description="The text encoding of the files. By default it is detected.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read 03/04/2026, if no other date in the column shows the order."
    )
    unreadable_dates: Literal["error", "blank"] = Field(
        "error", description="What a posting's date that cannot be read is: an `error`, or `blank`."
    )
    backslash_escapes: bool = Field(
        False, description="Whether a backslash in a text file escapes the next character, as in MySQL's exports."
    )


class FeatureSettings(Section):
    """The kind of each feature column. It is inferred for columns that are not listed."""

    users: dict[str, FieldKind | Literal["ignore"]] = Field(
        {},
        description="`category`, `list`, `number`, `coordinates`, `text`, `vector` or `ignore`, for each user column.",
    )
    items: dict[str, FieldKind | Literal["ignore"]] = Field({}, description="The same for each posting column.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark of 1,234 or 1.234, if no other number in the column shows it."
    )
