"""The audit's columns. Ingest drops them, and the audit reads them from the exports, so that no file holds them."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.messages import listed, quoted, suggestion
from jobrec.pipeline.names import SideName
from jobrec.pipeline.schema.columns import OPTIONAL, normalise, squeezed
from jobrec.pipeline.settings.schema import Settings


def note(side: SideName) -> str:
    """Why an audited column is left out."""
    return f"audit.{side} says to ignore it outside the audit"


def audited_columns(names: Iterable[str], side: SideName, settings: Settings) -> list[str]:
    """Those of a table's columns that the audit names. A struct's name stands for all its fields."""
    own = [name for name in names if name not in ("id", *OPTIONAL[side])]
    return list(dict.fromkeys(name for given in getattr(settings.audit, side) for name in own if _covers(given, name)))


def check_found(names: Sequence[str], side: SideName, settings: Settings) -> None:
    """Refuse a name that no column has: after a typo, the column that was meant would become a feature."""
    own = [name for name in names if name not in ("id", *OPTIONAL[side])]
    for given in getattr(settings.audit, side):
        if not any(_covers(given, name) for name in own):
            hint = suggestion(normalise(given), own) or (f" They have {listed(own)}." if own else "")
            raise InputError(
                f"The setting audit.{side} lists {quoted(given)}, but the {side} have no such column to audit.{hint}"
            )


def check_unused(audited: Iterable[str], needed: Collection[str], side: SideName, settings: Settings) -> None:
    """Refuse to audit a column that another setting brings into the model. Rules and statuses read those `needed`."""
    featured = [name for name, kind in getattr(settings.features, side).items() if kind != "ignore"]
    for name in audited:
        if name in needed:
            conflict = "a rule reads it, or it says which rows may be listed"
        elif any(_covers(given, name) for given in featured):
            conflict = f"features.{side} makes it a feature"
        else:
            continue
        raise InputError(
            f"The setting audit.{side} lists {quoted(name)}, but {conflict}. An audited column is kept from every "
            "model. To audit a column that is in use, export it a second time under another name."
        )


def read_audited(files: Iterable[Converter], side: SideName, settings: Settings) -> pa.Table:
    """The `id` and the audited columns of a table's files."""
    names, parts = dict[str, None](), []
    for converter in files:
        for table in converter.tables():
            names |= dict.fromkeys(table.column_names)
            parts.append(table.select(["id", *audited_columns(table.column_names, side, settings)]))
    check_found(list(names), side, settings)
    return pa.concat_tables(parts, promote_options="default")


def _covers(given: str, column: str) -> bool:
    return f"{squeezed(column)}.".startswith(f"{squeezed(given)}.")
