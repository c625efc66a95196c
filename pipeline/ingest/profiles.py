"""Removes left-out columns and contact details from a users or items table before it is written to the cache."""

import pyarrow as pa

from jobrec.pipeline.ingest import audited
from jobrec.pipeline.ingest.tables import latest_versions
from jobrec.pipeline.names import Layout, SideName
from jobrec.pipeline.schema import fields, kinds, marks
from jobrec.pipeline.schema.cells import whole
from jobrec.pipeline.schema.columns import squeezed
from jobrec.pipeline.schema.personal import is_personal, without_contacts
from jobrec.pipeline.settings.rules import RuleSettings
from jobrec.pipeline.settings.schema import Settings

# A file of a series needs this many rows before its values are taken as typical of the whole column.
MIN_ROWS_TO_JUDGE = 200
ITEM_COLUMNS = {"created_at": pa.int64(), "closes_at": pa.int64(), "active": pa.bool_()}


def stripped(table: pa.Table, side: SideName, layout: Layout, settings: Settings, in_series: bool) -> pa.Table:
    """Blanks the left-out columns that no rule or filter reads, noting why, and removes users' contact details."""
    latest = latest_versions(table["id"])
    judged = table if latest.all() else marks.abridged(table).filter(latest)
    ruled = _rule_columns(table.column_names, side, settings.rules)
    for_audit = audited.audited_columns(table.column_names, side, settings)
    statuses = {name for name, why in marks.left_out(table.schema).items() if why.startswith(fields.READ_AS)}
    audited.check_unused(for_audit, ruled | statuses, side, settings)
    if not in_series:  # Another file may have the column.
        audited.check_found(table.column_names, side, settings)
    features = settings.features
    if in_series:  # Another file may settle the decimal mark.
        features = features.model_copy(update={"decimal": features.decimal or "."})
    found, left_out = fields.infer_fields(judged.drop_columns(for_audit), side, layout, features)
    left_out = {name: why for name, why in left_out.items() if _is_settled(name, why, judged, in_series)}
    left_out |= dict.fromkeys(for_audit, audited.note(side))
    filtered = {name for name, why in left_out.items() if side == "items" and fields.is_filterable(why)}
    changed = {name: pa.nulls(len(table), pa.string()) for name in left_out.keys() - ruled - filtered}
    if side == "users" and layout == "plain":
        for field in found:
            if field.name not in ruled and _may_hold_contacts(field, judged):
                cleared = [without_contacts(chunk, field.kind == "text") for chunk in table[field.name].chunks]
                changed[field.name] = pa.chunked_array(cleared, pa.string())
    columns = {name: changed.get(name, table[name]) for name in table.column_names}
    if side == "items":
        columns |= {name: pa.nulls(len(table), kind) for name, kind in ITEM_COLUMNS.items() if name not in columns}
    return marks.with_left_out(pa.table(columns), left_out)


def _may_hold_contacts(field: fields.Field, table: pa.Table) -> bool:
    """Whether a field holds words that people typed. A personal list or category is exempt: the settings chose it."""
    if field.kind not in ("list", "category"):
        return field.kind == "text"
    sample = whole(table[field.name].drop_null()[:1000])
    return kinds.share(sample, r"\pL") >= 0.5 and not is_personal(field.name, sample, "users")


def _is_settled(name: str, reason: str, table: pa.Table, in_series: bool) -> bool:
    """Whether one file's reason to leave a column out holds for the whole table."""
    if in_series and reason.startswith((fields.UNIQUE, fields.DATES)):
        is_obvious = kinds.has_date_name(name) or kinds.are_links(whole(table[name].drop_null()[:1000]))
        return is_obvious or (len(table) >= MIN_ROWS_TO_JUDGE and not kinds.is_label(name))
    return reason != fields.EMPTY


def _rule_columns(names: list[str], side: SideName, rules: RuleSettings) -> set[str]:
    named = rules.columns(side)
    found = {name for name in names if squeezed(name) in map(squeezed, named)}
    by_distance = any(rule.within_km is not None for rule in rules.match.values())
    return found | set(fields.coordinate_pairs(names) if by_distance else ())
