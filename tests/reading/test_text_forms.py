"""Files as people save them give the rows of a clean one, or an error with its line."""

import csv
import gzip
import io
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.schema.limits import MAX_COLUMNS, MAX_FIELD_LENGTH, MAX_LINE_LENGTH
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources import delimited
from jobrec.pipeline.sources.header import find_header
from tests.reading.exports import read, write

CLEAN = 'user_id,job_title,city\n007,"Gérant, café et hôtel",Besançon\n7,Médecin généraliste,Orléans\n'
ROWS = {
    "id": ["007", "7"],
    "job_title": ["Gérant, café et hôtel", "Médecin généraliste"],
    "city": ["Besançon", "Orléans"],
}


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"{separator} café", ", café")


FORMS = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "padded": separated(", "),
    "separator hint": "sep=;\n" + separated(";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "header case and spaces": CLEAN.replace("user_id,job_title", " User ID ,Job Title"),
    "camel case": CLEAN.replace("user_id", "userId"),
    "title rows": "Members, all regions,\n\n# exported today\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals row": CLEAN + "Total,,\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 64)


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    assert read(tmp_path, FORMS[form], "users") == ROWS


def zipped(*names):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(name, CLEAN)
    return archive.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [("u.csv.gz", gzip.compress(CLEAN.encode("utf-16"))), ("u.zip", zipped("u.csv", "__MACOSX/._u.csv"))],
    ids=["gzip", "zip"],
)
def test_compressed(tmp_path, name, content):
    assert read_file(write(tmp_path, content, name), "users", "plain", DataSettings()).to_pydict() == ROWS


DAMAGED = {
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
    "text.zip": (CLEAN, "cannot be read"),
    "two.zip": (zipped("a.csv", "b.csv"), "must hold one export"),
    "text.parquet": (CLEAN, "cannot be read as Parquet"),
    "workbook.csv": (zipped("sheet.xml"), "not a text file"),
    "empty.csv": ("", "empty"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged(tmp_path, name):
    content, cause = DAMAGED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_file(write(tmp_path, content, name), "users", "plain", DataSettings())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    header, rows = CLEAN.split("\n", 1)
    text = header + "\n" + "1,Welder,Hull\n" * 20_000 + rows
    assert read(tmp_path, text.encode(encoding), "users")["city"][-2:] == ROWS["city"]


def test_the_encoding_setting(tmp_path):
    assert read(tmp_path, CLEAN.encode("mac-roman"), "users", encoding="mac-roman") == ROWS
    with pytest.raises(InputError, match=r"line 2: not utf-8 text.*data\.encoding"):
        read(tmp_path, CLEAN.encode("cp1252"), "users", encoding="utf-8")
    with pytest.raises(InputError, match="not a text encoding"):
        read(tmp_path, CLEAN, "users", encoding="klingon")


@pytest.mark.parametrize("good_rows", [1, 300])
def test_one_cut_character_is_refused_with_its_line(tmp_path, good_rows):
    text = "id,city\n1,Köl".encode()[:-2] + b"\n" + "2,München\n".encode() * good_rows
    with pytest.raises(InputError, match="line 2: not utf-8 text"):
        read(tmp_path, text)


@pytest.mark.parametrize("last", ['2,"Night nu', '2,"say ""hi""', '2,"two\nlin'])
def test_a_file_cut_inside_its_last_quoted_field_is_refused(tmp_path, last):
    with pytest.raises(InputError, match="line 3: a quote is not closed"):
        read(tmp_path, 'id,title\n1,"Cook"\n' + last)


def test_ids_and_codes_stay_as_written(tmp_path):
    ids = ["007", "7", "9007199254740992", "9007199254740993", "", "-5", "null", "NA", "1e5"]
    rows = read(tmp_path, "id,country\n" + "".join(f"{key},NA\n" for key in ids), "users")
    assert rows == {"id": [key or None for key in ids], "country": ["NA"] * len(ids)}


def test_blocks_do_not_change_the_rows(tmp_path, small_blocks):
    text = "id,text,zip\n" + "".join(f'{n},"one\n{n},two,x\nthree",94103\n{n}b,-,94103\n' for n in range(40))
    rows = read(tmp_path, text + "last,,94103-2585\n", "users")
    assert rows["text"][:-1:2] == [f"one\n{n},two,x\nthree" for n in range(40)]
    assert rows["zip"] == ["94103"] * 80 + ["94103-2585"]


@pytest.mark.parametrize("block_length", [16, 1 << 20])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('9,2026-01-02,"never closed', "quote is not closed"),
        ('9,2026-01-02,"closed by the next quote\n10,2026-01-02,"b"', "quote is not closed"),
        ("9,2026-01-02,a,b", "header has 3 fields, but this row has 4"),
        ("9,2026-01-02", "header has 3 fields, but this row has 2"),
        ("9,soon,a", "created_at 'soon' is not a date"),
    ],
)
def test_errors_name_the_true_line(tmp_path, monkeypatch, block_length, row, cause):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", block_length)
    before = 'Postings\n\nid,created_at,text\n1,2026-01-02,"two\nlines"\n\n' + "2,2026-01-02,a\n\n" * 5
    with pytest.raises(InputError, match=f"export.csv, line 17: .*{cause}"):
        read(tmp_path, before + row + "\n" + "3,2026-01-02,a\n" * 5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ref,State\n1,ID\n", r"line 1: no item_id column among 'Ref', 'State'.*data\.columns\.items\.item_id"),
        ("id,City,city \n", "more than one column is called 'city'"),
        ("id," + ",".join(f"c{n}" for n in range(MAX_COLUMNS)), "1,001 columns; the limit is 1,000"),
        ("id,text\n1,a\n2," + "x" * (MAX_FIELD_LENGTH + 1), "line 3: a field is longer than the limit"),
        ("id,text\n1,a\n2," + "x," * MAX_LINE_LENGTH, "line 3: the line is longer than the limit"),
        ('id,text\n1,"a\n' + "2,text\n" * 200_000, "line 2: a quote is not closed"),
    ],
    ids=["no id", "repeated", "columns", "field", "line", "long quote"],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_mapped_columns(tmp_path):
    columns = {"items": {"item_id": "Job Ref", "country": "Land"}}
    rows = read(tmp_path, "id;JOB REF;Land\n1;A7;de\n", columns=columns)
    assert (rows["id"], rows["original_id"], rows["country"]) == (["A7"], ["1"], ["de"])
    assert read(tmp_path, "Job Ref\nA7\n", "target_items", columns=columns) == {"id": ["A7"]}
    with pytest.raises(InputError, match=r"no column 'Land'.*Did you mean 'Lande'"):
        read(tmp_path, "Job Ref,Lande\n", columns=columns)
    with pytest.raises(InputError, match="Did you mean 'rating'"):
        read(tmp_path, "user_id,item_id,created_at,x\n", "interactions", columns={"interactions": {"ratng": "x"}})


@pytest.mark.parametrize(
    "text", ["07\n8\n", "\ufeff07\r\n8", "07,\n8,\n", "item_id\n07\n8\n", "Jobs\n\nID\n07\n8\n", "```\n07\n8\n```\n"]
)
def test_targets_need_no_header(tmp_path, text):
    assert read(tmp_path, text, "target_items") == {"id": ["07", "8"]}


def test_an_unknown_target_header_is_not_an_id(tmp_path):
    with pytest.raises(InputError, match="no item_id column among 'vacancy'"):
        read(tmp_path, "vacancy\n7\n8\n", "target_items")


@given(
    others=st.lists(st.text('abc _-"é', min_size=1), max_size=5),
    position=st.integers(0, 5),
    spelling=st.sampled_from(["user_id", "USER ID", " User-Id "]),
    separator=st.sampled_from(",;\t|"),
    titles=st.lists(st.text("Report 1,;#"), max_size=4),
)
def test_the_header_is_found(others, position, spelling, separator, titles):
    names = [*others[:position], spelling, *others[position:]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([names, ["1"] * len(names)])
    header = find_header("".join(f"{title}\n" for title in titles) + text.getvalue(), "users", DataSettings())
    assert (header.names, header.line) == ([name.strip() for name in names], len(titles) + 1)


@settings(deadline=None)
@given(text=st.text('id,;\t"\n\r 1\0é', max_size=40), start=st.sampled_from(["", "id\n", "id,a\n"]))
def test_any_text_is_read_or_refused(tmp_path_factory, text, start):
    for table in ("users", "target_users"):
        with suppress(InputError):
            read(tmp_path_factory.getbasetemp(), start + text, table, encoding="utf-8")


@settings(deadline=None)
@given(values=st.lists(st.text('a,"\n é', max_size=8), max_size=12), block_length=st.integers(1, 60))
def test_any_quoted_values_survive_any_blocks(tmp_path_factory, values, block_length):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "text"), *enumerate(values)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_LENGTH", block_length)
        rows = read(tmp_path_factory.getbasetemp(), text.getvalue(), "users", encoding="utf-8")
    assert rows["text"] == [value.strip() or None for value in values]


@pytest.mark.parametrize(
    ("title", "encoding"), [("Café manager", "cp1252"), ("Pay £20", "cp1252"), ("Księgowość i płace", "cp1250")]
)
def test_one_accented_line_among_many(tmp_path, title, encoding):
    text = "id,title,city\n" + "1,Warehouse operative,Leeds\n" * 500 + f"2,{title},Hull\n"
    assert read(tmp_path, text.encode(encoding))["title"][-1] == title
