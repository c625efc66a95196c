"""Workbooks, JSON Lines, MySQL's escapes and JavaScript's dates."""

import gzip
import json
from datetime import date, datetime

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources import delimited, json_lines
from tests.reading.exports import read, seconds, workbook, write

CLEAN = """item_id,title,pay,is_active,created_at,closes_at
7,Welder,12.3450,true,2026-01-31 14:30:05,2026-03-01
007,"Cook, ""head""\",,false,2026-02-01,
"""


def rows(path, table="items", **options):
    return read_file(path, table, "plain", DataSettings(**options)).to_pydict()


def test_a_workbook_is_read_as_the_clean_file(tmp_path):
    cells = [
        [],
        [None, "Open jobs, week 5"],
        [None, "item_id", "title", "pay", "is_active", "created_at", "closes_at"],
        [None, 7, "Welder", 12.345, True, datetime(2026, 1, 31, 14, 30, 5), date(2026, 3, 1)],
        [],
        [None, "007", 'Cook, "head"', None, False, "2026-02-01"],
        [None, "Total", None, 12.345],
    ]
    assert rows(workbook(tmp_path / "a.xlsx", {"Notes": [["By Sam"]], "Sheet2": cells})) == read(tmp_path, CLEAN)


def test_each_table_finds_its_sheet(tmp_path):
    sheets = {"Jobs": [["id"], ["j"]], "Now": [["id"], ["u"]], "Old": [["id"], ["v"]]}
    path = workbook(tmp_path / "a.xlsx", sheets)
    assert rows(path)["id"] == ["j"]
    assert rows(path, "users", sheets={"users": "Now"})["id"] == ["u"]
    with pytest.raises(InputError, match=r"'Now', 'Old'.*data\.sheets\.users"):
        rows(path, "users")
    with pytest.raises(InputError, match="no sheet 'now'"):
        rows(path, "users", sheets={"users": "now"})


def test_a_workbooks_faults_are_named(tmp_path):
    with pytest.raises(InputError, match=r"sheet 'A', row 4: item_id .* was rounded"):
        rows(workbook(tmp_path / "a.xlsx", {"A": [[], ["item_id"], [1], [1234567890123456789]]}))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        rows(write(tmp_path, CLEAN, "b.xlsx"))
    with pytest.raises(InputError, match="empty"):
        rows(workbook(tmp_path / "c.xlsx", {"A": []}))
    for corner, cause in (("XFD1048576", "past the limit"), ("A1048576", "probably cut")):
        with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write("A1", "id")
            sheet.write(corner, "x")
        with pytest.raises(InputError, match=cause):
            rows(tmp_path / "d.xlsx")


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("a.ndjson.gz", gzip.compress), ("a.json", bytes)])
def test_json_lines_are_read_as_the_clean_file(tmp_path, name, pack):
    text = """\ufeff{"item_id": 7.0, "title": "Welder", "pay": 12.345, "is_active": true, \
"created_at": "2026-01-31T14:30:05.000Z", "closes_at": "2026-03-01"}\r

{"is_active": false, "pay": NaN, "created_at": 1769904000000, "item_id": "007", "title": "Cook, \\"head\\""}"""
    assert rows(write(tmp_path, pack(text.encode()), name)) == read(tmp_path, CLEAN)


def test_nested_json_is_read_as_parquet_is(tmp_path):
    records = [
        {"id": 2**62 + 1, "place": None, "tags": [], "past": []},
        {"id": 2, "place": {"city": "Ely"}, "tags": ["a", "b"], "past": [{"as": "Cook"}, {"as": "Chef"}]},
    ]
    pd.DataFrame(records).to_parquet(tmp_path / "no-ending")
    found = rows(write(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl"))
    assert found == rows(tmp_path / "no-ending") and found["past.as"] == [None, "Cook\nChef"]


def test_a_key_that_first_appears_far_down_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_LENGTH", 1000)
    text = "".join(f'{{"id": {n}}}\n' for n in range(1500)) + '{"id": "x", "deleted": true}'
    assert rows(write(tmp_path, text, "a.jsonl"))["active"][-2:] == [None, False]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": 2, "a', "not JSON"),
        (b"[1]", "not one object"),
        (b'{"id": 2}{"id": 3}', "not one object"),
        (b'{"id": "\xe9"}', "not UTF-8"),
        (b'{"id": 2, "created_at": "soon"}', "created_at 'soon'"),
        pytest.param(b'{"a":' * 3000 + b"1" + b"}" * 3000, "the values are nested too deeply", id="deep"),
        pytest.param(json.dumps(dict.fromkeys(range(1001))).encode(), "there are more columns", id="wide"),
    ],
)
def test_a_bad_line_of_json_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        rows(write(tmp_path, b'{"id": 1}\n\n' + line, "a.jsonl"))


def test_an_event_with_a_list_of_postings_is_an_event_on_each(tmp_path):
    events = [{"user_id": "u", "created_at": 1769904000, "items": [{"id": own} for own in ids]} for ids in ("ab", "c")]
    path = write(tmp_path, "\n".join(map(json.dumps, events)), "a.jsonl")
    assert rows(path, "interactions", columns={"interactions": {"item_id": "items.id"}})["item_id"] == [*"abc"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.none() | st.text('aNn\\",\t\n ', max_size=6).map("<{}z".format), min_size=1, max_size=5),
    st.sampled_from([(",", '"', "\\\n"), ("\t", "", "\\\n"), ("\t", "", "\\n")]),
    st.sampled_from([7, 1 << 22]),
)
def test_mysqls_escapes_are_undone(tmp_path_factory, values, dialect, block):
    separator, quote, line_break = dialect
    escapes = str.maketrans({"\\": "\\\\", quote or separator: f"\\{quote or separator}", "\n": line_break})
    cells = ["\\N" if value is None else quote + value.translate(escapes) + quote for value in values]
    text = f"id{separator}note\n" + "".join(f"{n}{separator}{cell}\n" for n, cell in enumerate(cells))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_LENGTH", block)
        assert read(tmp_path_factory.mktemp("mysql"), text, backslash_escapes=True)["note"] == values


def test_escapes_without_the_setting_name_it(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*data\.backslash_escapes = true"):
        read(tmp_path, 'id,title\n1,"Fitter of 5\\" pipes"\n')
    assert read(tmp_path, 'id,path\n1,"C:\\new\\"\n')["path"] == ["C:\\new\\"]


@pytest.mark.parametrize(
    "text",
    [
        "Sat Jan 31 2026 15:30:05 GMT+0100 (Central European Standard Time)",
        "Sat Jan 31 2026 23:30:05 GMT+0900 (日本標準時)",
        "Sat Jan 31 2026 09:30:05 GMT-0500 (GMT-05:00)",
        "Sat, 31 Jan 2026 14:30:05 GMT",
        "1/31/2026, 2:30:05\u202fPM",
    ],
)
def test_javascripts_dates(tmp_path, text):
    assert read(tmp_path, f'id,created_at\n1,"{text}"\n')["created_at"] == [seconds(2026, 1, 31, 14, 30, 5)]


def test_only_a_postings_unreadable_date_may_be_blank(tmp_path):
    text = "id,created_at,closes_at\n1,2026-02-30,2026-03-01\n2,2026-01-31,Invalid Date\n"
    with pytest.raises(InputError, match=r'line 2: .*data\.unreadable_dates = "blank"'):
        read(tmp_path, text)
    found = read(tmp_path, text, unreadable_dates="blank")
    assert found["created_at"] == [None, seconds(2026, 1, 31)]
    assert found["closes_at"] == [seconds(2026, 3, 1, 23, 59, 59), None]
    with pytest.raises(InputError, match="date_order"):
        read(tmp_path, "id,created_at\n1,03/04/2026\n", unreadable_dates="blank")
    with pytest.raises(InputError, match=r"Unix seconds\.$"):
        read(tmp_path, "user_id,item_id,created_at\n1,1,2026-02-30\n", "interactions", unreadable_dates="blank")
