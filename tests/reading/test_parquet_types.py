from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.schema.fields import infer_fields
from jobrec.pipeline.schema.values import numbers
from jobrec.pipeline.settings.inputs import DataSettings, FeatureSettings
from tests.reading.exports import seconds

NEVER = seconds(9999, 12, 31, 23, 59, 59)


def stored(folder, options=None, **columns):
    ids = {"id": [str(n) for n in range(len(next(iter(columns.values()))))]}
    pq.write_table(pa.table(ids | columns), folder / "items.parquet", **options or {})
    return read_file(folder / "items.parquet", "items", "plain", DataSettings())


def test_sparks_last_day_never_comes(tmp_path):
    closes = pa.array([datetime(9999, 12, 31), datetime(2026, 3, 1), datetime(1, 1, 1)], pa.timestamp("us"))
    rows = stored(tmp_path, {"use_deprecated_int96_timestamps": True}, closes_at=closes)
    assert rows["closes_at"].to_pylist() == [NEVER, seconds(2026, 3, 1, 23, 59, 59), None]


def test_infinite_timestamps(tmp_path):
    closes = pa.array([2**63 - 1, -(2**63) + 1], pa.int64()).cast(pa.timestamp("us"))
    assert stored(tmp_path, closes_at=closes)["closes_at"].to_pylist() == [NEVER, None]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata", "UTC"])
def test_a_zoned_date_lasts_to_the_end_of_its_own_day(tmp_path, zone):
    days = pd.to_datetime(["2026-01-15", "2026-07-15"]).tz_localize(zone)
    rows = stored(tmp_path, closes_at=pa.array(days), created_at=pa.array(days))
    assert rows["created_at"].to_pylist() == [day.timestamp() for day in days]
    assert rows["closes_at"].to_pylist() == [day.timestamp() + 86_399 for day in days]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()])
def test_uuids_are_written_as_in_text(tmp_path, kind):
    key = "123e4567-e89b-12d3-a456-426614174000"
    assert stored(tmp_path, id=pa.array([UUID(key).bytes, None], kind))["id"].to_pylist() == [key]


def test_other_types_are_read(tmp_path):
    rows = stored(
        tmp_path,
        id=pa.array([b"job-000000000001"], pa.binary(16)),
        shape=[b"\x01\xff"],
        score=pa.array([1.5]).cast(pa.float16()),
        closes_at=pa.array([2**31 - 1], pa.int32()).cast(pa.date32()),
        extras=pa.array(
            [[("k", {"email": "a@example.org", "size": 3})]],
            pa.map_(pa.string(), pa.struct({"email": pa.string(), "size": pa.int8()})),
        ),
    )
    assert rows.to_pylist() == [
        {"id": "job-000000000001", "closes_at": NEVER, "shape": "01ff", "score": "1.5", "extras": "k.size: 3"}
    ]


def test_decimals_keep_their_value(tmp_path):
    pay = pa.array([Decimal("12.345"), Decimal(0), Decimal(1500)], pa.decimal128(38, 18))
    rows = stored(tmp_path, id=pa.array([Decimal("7.00"), Decimal("70.00"), Decimal("0.00")]), pay=pay)
    assert rows["id"].to_pylist() == ["7", "70", "0"]
    for mark in (None, ".", ","):
        (field,), _ = infer_fields(rows, "items", "plain", FeatureSettings(decimal=mark))
        assert numbers(rows["pay"], field).tolist() == [12.345, 0, 1500]


def test_float_ids_that_have_lost_digits_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 1: item_id .* rounded"):
        stored(tmp_path, id=[2.0**60, 7.0])


def test_structs_become_columns_and_are_ignored_as_one(tmp_path):
    place = [{"city": "Hull", "geo": {"lat": 53.7, "lon": -0.3}}, None]
    rows = stored(tmp_path, location=place, skills=[[{"name": "sql", "level": 1}, {"name": "go", "level": 2}], None])
    assert rows["location.city"].to_pylist() == ["Hull", None]
    assert rows["skills.name"].to_pylist() == ["sql\ngo", None]
    fields, _ = infer_fields(rows, "items", "plain", FeatureSettings())
    assert ("location.geo.lat", "location.geo.lon") in [field.columns for field in fields]
    fields, _ = infer_fields(rows, "items", "plain", FeatureSettings(items={"location": "ignore"}))
    assert [field.name for field in fields] == ["skills.name", "skills.level"]


def test_a_map_is_a_list_without_its_personal_keys(tmp_path):
    extras = pa.array(
        [[("shift", "night"), ("contact_name", "A")], None, [("car", "yes")]], pa.map_(pa.string(), pa.string())
    )
    assert stored(tmp_path, extras=extras)["extras"].to_pylist() == ["shift: night", None, "car: yes"]
