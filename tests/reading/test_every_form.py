"""Every input table in every form that people save: each is read as the clean file is, or refused with its cause."""

import gzip
import io
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest

from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.settings.inputs import DataSettings, FeatureSettings
from tests.reading.exports import write

IDS = ["007", "7", "-5", "9007199254740993", "Zoë", "NA"]
TIMES = [datetime(2026, 3, day, 9, 30, 15, tzinfo=UTC) for day in (1, 4, 12, 13, 25, 31)]
PAIRS = {"user_id": IDS, "item_id": IDS[::-1]}
PROFILE = {
    "title": [
        "Gérant, café et hôtel",
        "Médecin généraliste",
        'Chef "de rang"\nà Orléans',
        "Crémier; fromager",
        "",
        "Élève",
    ],
    "city": ["Besançon", "Orléans", "Nîmes", "NA", "Nîmes", ""],
    "salary": [1234.5, 80500.0, 0.25, None, 7.0, 41000.75],
    "latitude": [47.2, 47.9, 43.8, -22.6, None, 0.5],
    "longitude": [6.0, 1.9, 4.4, 17.1, None, -0.5],
}
TABLES = {
    "users": {"user_id": IDS, **PROFILE},
    "items": {"item_id": IDS, **PROFILE, "created_at": TIMES, "closes_at": TIMES[::-1]},
    "interactions": {
        **PAIRS,
        "interaction_type": ["click", "apply", "delete"] * 2,
        "rating": [4.5] * 6,
        "created_at": TIMES,
    },
    "impressions": {**PAIRS, "created_at": TIMES},
    "target_users": {"user_id": IDS},
    "target_items": {"item_id": IDS},
    "blocked": PAIRS,
}


def text(table, dates=lambda time: f"{time:%Y-%m-%d %H:%M:%S}", header=str, **options):
    columns = {
        header(name): [*map(dates, cells)] if name.endswith("_at") else cells for name, cells in TABLES[table].items()
    }
    return pd.DataFrame(columns).to_csv(index=False, **options)


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("export.csv", content)
    return archive.getvalue()


def with_dates(dates):
    return lambda table: text(table, dates)


FORMS = {
    **{f"separator {sep!r}": lambda table, sep=sep: text(table, sep=sep) for sep in ";\t|"},
    "decimal commas": lambda table: text(table, sep=";", decimal=","),
    "quoted decimal commas": lambda table: text(table, decimal=","),
    "all quoted": lambda table: text(table, quoting=1),
    **{
        name: lambda table, name=name: text(table).encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    },
    "crlf": lambda table: text(table, lineterminator="\r\n"),
    "cr": lambda table: text(table).replace("\n", "\r"),
    "no last line end": lambda table: text(table).rstrip(),
    "header case and spaces": lambda table: text(table, header=lambda name: f" {name.replace('_', ' ').title()} "),
    "title rows": lambda table: "Export of Monday\n\n" + text(table),
    "empty rows": lambda table: text(table, lineterminator="\n\n"),
    "spreadsheet": lambda table: ("Export\r\n" + text(table, sep=";", decimal=",", lineterminator="\r\n")).encode(
        "utf-8-sig"
    ),
    "csv.gz": lambda table: gzip.compress(text(table).encode()),
    "zip": lambda table: zipped(text(table)),
    "parquet": lambda table: pd.DataFrame(TABLES[table]).to_parquet(),
}
DATES = {
    "iso with z": with_dates(lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}"),
    "iso with a zone": with_dates(lambda time: time.astimezone(timezone(timedelta(hours=-5.5))).isoformat()),
    "unix seconds": with_dates(lambda time: int(time.timestamp())),
    "unix milliseconds": with_dates(lambda time: int(time.timestamp()) * 1000),
    "day first": with_dates(lambda time: f"{time:%d/%m/%Y %H:%M:%S}"),
    "day first with dots": with_dates(lambda time: f"{time:%d.%m.%Y %H:%M:%S}"),
    "month first": with_dates(lambda time: f"{time:%m/%d/%Y %I:%M:%S %p}"),
}
REFUSED = {
    "unclosed quote": (lambda table: text(table) + '"7\n8\n', r"line \d+: .*quote is not closed"),
    "ragged row": (lambda table: text(table) + ",".join("x" * 12) + "\n", r"line \d+: .*fields"),
    "ambiguous dates": (with_dates(lambda time: "03/04/2026"), r"line 2: .*data\.date_order"),
    "serial dates": (with_dates(lambda time: 46053), r"line 2: .*46053"),
}
DATED = [table for table, columns in TABLES.items() if "created_at" in columns]


def understood(folder, table, content, ending="csv"):
    """The rows, with a side's feature columns as the models see them."""
    rows = read_file(write(folder, content, f"export.{ending}"), table, "plain", DataSettings())
    if table not in ("users", "items"):
        return rows.to_pydict()
    features, vocabulary = encode(Profiles({table: rows}), "plain", FeatureSettings())
    arrays = features[table].tokens.toarray(), features[table].numbers, features[table].places
    return (
        rows.drop_columns(list(PROFILE)).to_pydict(),
        vocabulary.terms.ids.to_pylist(),
        [each.tobytes() for each in arrays],
    )


@pytest.mark.parametrize(
    ("table", "form"),
    [*((table, form) for table in TABLES for form in FORMS), *((t, form) for t in DATED for form in DATES)],
)
def test_a_form_is_read_as_the_clean_file(tmp_path, table, form):
    if form == "cp1252" and table not in ("users", "items"):  # Their only accent is in an id.
        with pytest.raises(InputError, match=r"too few accents.*data\.encoding"):
            understood(tmp_path, table, FORMS[form](table))
        return
    ending = form if form in ("csv.gz", "zip", "parquet") else "csv"
    assert understood(tmp_path, table, (FORMS | DATES)[form](table), ending) == understood(tmp_path, table, text(table))


@pytest.mark.parametrize(
    ("table", "form"), [(table, form) for form in REFUSED for table in (DATED if "dates" in form else TABLES)]
)
def test_a_form_that_cannot_be_read_is_refused_with_its_line_and_cause(tmp_path, table, form):
    content, cause = REFUSED[form]
    with pytest.raises(InputError, match=cause):
        understood(tmp_path, table, content(table))
