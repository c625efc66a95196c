import tomllib

import luigi
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.remote import tables as fetching
from jobrec.pipeline.remote.init import write_remote_config
from jobrec.pipeline.settings.loading import as_overrides
from jobrec.pipeline.sources.typed import parquet_batches
from jobrec.tasks import Pipeline, forget, selection
from jobrec.tasks.cli.status import statuses
from tests.erasure import traces
from tests.remote.servers import PASSWORD, cutting
from tests.remote.tables import fetch
from tests.tasks import boards

FRAMES = boards.tables()
MANY = "select 'u' || n as user_id, md5(n::text) as skills from generate_series(1, 50000) n"


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def rows_read(monkeypatch):
    """Of the latest fetch, by table."""
    counts, fetch_tables = {}, fetching.fetch_tables
    monkeypatch.setattr(fetching, "fetch_tables", lambda *arguments: counts.update(fetch_tables(*arguments)))
    return counts


def key(data, out, settings=None):
    return selection.pipeline(data, out, None, boards.QUICK | (settings or {})).key


def cells(path):
    """As Ingest reads them."""
    return sorted(
        row for batch in parquet_batches(path) for row in zip(*map(pa.Array.to_pylist, batch.cells), strict=True)
    )


def test_only_other_rows_change_the_keys(any_db, data, out):
    settings = any_db.load(FRAMES)
    mirror = fetch(data, out, settings)
    first = key(data, out, settings)
    assert mirror.folder.stat().st_mode & 0o077 == 0
    shuffled = settings | {f"data.sql.{name}": f"select * from {name} order by random(); " for name in FRAMES}
    shuffled["data.sql.url"] += "?application_name=other"
    fetch(data, out, shuffled)
    assert key(data, out, shuffled) == first
    # The two swap their cities, so each column keeps its values.
    any_db("update users set city = case user_id when 'seeker0' then 'Brook' when 'seeker1' then 'Ashby' else city end")
    fetch(data, out, settings)
    assert key(data, out, settings) != first


def test_a_damaged_copy_is_fetched_again_and_a_dropped_query_leaves_none(any_db, data, out):
    settings = any_db.load(FRAMES | {"blocked": FRAMES["interactions"][:0]})
    mirror = fetch(data, out, settings)
    assert cells(mirror.table("blocked")) == []
    whole = mirror.table("interactions").read_bytes()
    mirror.table("interactions").write_bytes(whole[:-9])
    del settings["data.sql.blocked"]
    fetch(data, out, settings, recent=True)
    assert mirror.table("interactions").read_bytes() == whole and not mirror.table("blocked").exists()


def test_postgres_types_are_read_as_their_values(db, data, out):
    db("create type mood as enum ('open')")
    values = {
        "7.00::numeric": "7",
        "12.345::numeric": "12.3450",  # Not twelve thousand.
        "123456789012345678901::numeric": "123456789012345678901",
        "'NaN'::numeric": None,
        "12.5::money": "12.5",
        "'007'": "007",
        "'6f1c0a52-0000-4000-8000-00000000002a'::uuid": "6f1c0a52-0000-4000-8000-00000000002a",
        "'open'::mood": "open",
        "array['C, C++', 'Go']": "C, C++\nGo",
        "array['open'::mood]": "open",
        "array[0.5::numeric]": "0.5",
        """'["a"]'::jsonb""": '["a"]',
        "'2026-03-04 09:30+02'::timestamptz": "2026-03-04 07:30:00",
        "'2026-03-04'::date": "2026-03-04",
        "'infinity'::timestamp": None,
        "'10.0.0.1/8'::inet": "10.0.0.1/8",
        "point(1, 2)": "(1,2)",
        "'2 days'::interval": "2 days",
        "true": "true",
        "null": None,
    }
    query = f"select 1 as user_id, {', '.join(f'{own} as c{n}' for n, own in enumerate(values))} -- a comment"
    mirror = fetch(data, out, {"data.sql.url": db.url, "data.sql.users": query})
    assert cells(mirror.table("users")) == [("1", *values.values())]


def test_a_database_in_another_encoding_is_read_as_text(db, data, out):
    db("create database latin encoding 'LATIN1' template template0")
    settings = {"data.sql.url": f"{db.url.rpartition('/')[0]}/latin", "data.sql.users": "select chr(233) as user_id"}
    assert cells(fetch(data, out, settings).table("users")) == [("é",)]


def test_a_sqlite_column_may_mix_types(data, out):
    (data / "board.db").touch()
    rows = "select 1 as user_id, null as pay union all select '007', 12.345 union all select 3.0, 'much'"
    mirror = fetch(data, out, {"data.sql.url": "sqlite:///board.db", "data.sql.users": rows})
    assert cells(mirror.table("users")) == [("007", "12.3450"), ("1", None), ("3", "much")]


def test_a_missing_sqlite_column_is_no_string(data, out):
    (data / "board.db").touch()
    with pytest.raises(InputError, match=r"data\.sql\.users: .*no such column"):
        fetch(data, out, {"data.sql.url": "sqlite:///board.db", "data.sql.users": 'select 1 as user_id, "city"'})


def test_each_luigi_build_fetches_once_however_often_it_asks(data, out, rows_read):
    (data / "board.db").touch()
    overrides = as_overrides({"data.sql.url": "sqlite:///board.db", "data.sql.users": "select 1 as user_id"})

    class Nightly(luigi.WrapperTask):
        def requires(self):
            return Pipeline(data=str(data), out=str(out), overrides=overrides).requires()

    for _ in range(2):
        rows_read.clear()
        with luigi.worker.Worker(force_multiprocessing=False) as worker:  # Forking here is not safe.
            assert worker.add(Nightly()) and worker.run() and rows_read == {"users": 1}


def test_all_tables_come_from_one_snapshot(any_db, data, out, monkeypatch):
    if any_db.is_sqlite:
        any_db("pragma journal_mode = wal")
    settings, write = any_db.load(FRAMES), fetching.write_parquet

    def write_then_change(*arguments):
        write(*arguments)
        any_db("delete from interactions")

    monkeypatch.setattr(fetching, "write_parquet", write_then_change)
    assert len(cells(fetch(data, out, settings).table("interactions"))) == 900


def test_a_query_can_change_nothing(db, data, out):
    db("create sequence counter")
    with pytest.raises(InputError, match=r"data\.sql\.users: .*read-only transaction"):
        fetch(data, out, {"data.sql.url": db.url, "data.sql.users": "select nextval('counter') as user_id"})


@pytest.mark.parametrize(
    "time",
    [
        "created_at",
        "created_at at time zone 'Asia/Tokyo'",
        "created_at::date",
        "extract(epoch from created_at)::int",
        "extract(epoch from created_at)::int8 * 1000",
    ],
)
def test_an_update_reads_from_the_first_day_that_changed(db, data, out, rows_read, time):
    db(f"alter database {db.url.rpartition('/')[2]} set timezone = 'America/Denver'")
    settings = db.load(FRAMES)
    settings["data.sql.interactions"] = f"select user_id, item_id, {time} as created_at from interactions"
    fetch(data, out, settings)
    for change, least, most in [
        ("select 1", 0, 0),
        ("insert into interactions values ('seeker1', 'j79', '2026-04-12 10:00')", 1, 1),
        ("insert into interactions values ('seeker2', 'j60', '2026-04-05 10:00')", 100, 170),  # A late arrival.
        ("update interactions set item_id = 'j0' where created_at::date = '2026-03-22'", 400, 520),
        ("delete from interactions where created_at::date = '2026-04-01'", 180, 260),
        ("insert into interactions values ('seeker2', 'j60', null)", 850, 900),
    ]:
        db(change)
        copy = fetch(data, out, settings, recent=True).table("interactions")
        assert least <= rows_read["interactions"] <= most, change
        updated = copy.read_bytes()
        # A full fetch finds the same rows, so it keeps the file.
        assert fetch(data, out, settings).table("interactions").read_bytes() == updated
        assert pq.read_table(copy).num_rows == rows_read["interactions"]
    fresh = fetch(data, out.with_name("fresh"), settings).table("interactions")
    assert sorted(map(str, pq.read_table(fresh).to_pylist())) == sorted(map(str, pq.read_table(copy).to_pylist()))


def test_a_failed_fetch_says_why_and_keeps_the_last_copies(db, data, out):
    settings = db.load(FRAMES)
    fetch(data, out, settings)
    before = key(data, out, settings)
    db("update users set city = 'Elsewhere'")
    with cutting(db.url, after=500_000) as unsteady:
        for change, message in [
            (
                {"url": db.url.replace(PASSWORD, f"{PASSWORD}@/%#")},
                "cannot connect to .*password authentication failed",
            ),
            ({"url": "${BOARD_UNSET}"}, "needs the environment variable BOARD_UNSET"),
            ({"url": f"mysql://board:{PASSWORD}@127.0.0.1/x"}, "must start with postgresql://"),
            ({"url": "sqlite:///none.db"}, "none.db: no such file"),
            ({"items": "select item_id, titel from items"}, r'^data\.sql\.items: .*column "titel" does not exist'),
            ({"items": "select title from items"}, r"^data\.sql\.items: no item_id column"),
            ({"items": "select item_id, city, city from items"}, "more than one column is called 'city'"),
            ({"url": unsteady, "target_users": MANY}, r"^data\.sql\.target_users: cannot fetch all its rows"),
            (
                {"target_users": "select 1 / (50000 - n) as user_id from generate_series(1, 50000) n"},
                "division by zero",
            ),
        ]:
            with pytest.raises(InputError, match=message) as raised:
                fetch(data, out, settings | {f"data.sql.{name}": value for name, value in change.items()})
            assert PASSWORD not in str(raised.value) and key(data, out, settings) == before
    assert traces.holders(out, [PASSWORD]) == []


def test_status_asks_no_database_and_writes_nothing(db, data, out):
    settings = db.load(FRAMES) | {"publish.sql": "${BOARD_UNSET}"}
    parameters = selection.root_parameters(data, out, None, settings, None, None)
    assert [own.task for own in statuses(parameters, None, None)] == ["Fetch"] and not out.exists()
    fetch(data, out, settings)
    db("drop table users")
    before = {path: path.stat().st_ctime_ns for path in out.rglob("*")}
    first, second, *_, last = (own.task for own in statuses(parameters, None, None))
    assert (first, second, last) == ("Fetch", "Ingest:sql/users.parquet", "Publish")
    assert before == {path: path.stat().st_ctime_ns for path in out.rglob("*")}


def test_no_parameter_or_setting_holds_a_password(db, data, out):
    settings = db.load(FRAMES) | {"publish.sql": f"{db.url}?sslpassword={PASSWORD}"}
    fetch(data, out, settings)
    wrapped = Pipeline(data=str(data), out=str(out), overrides=as_overrides(settings))
    for task in (
        wrapped,
        wrapped.fetch,
        wrapped.publish,
        *selection.pipeline(data, out, None, settings).graph.values(),
    ):
        assert PASSWORD not in repr([task, task.to_str_params(), task.parts, task.request])
    for mistake in (f"publish={db.url}", f"data.sql=['{db.url}']", db.url):
        with pytest.raises(InputError) as raised:
            selection.pipeline(data, out, None, [mistake])
        assert PASSWORD not in str(raised.value)


def test_only_changed_objects_are_fetched_again(bucket, out):
    url = bucket.export(FRAMES)
    bucket.put("data/jobrec.toml", 'seed = 5\ndata.unused = ["huge.csv"]')
    for name in ("huge.csv", "logo.png", "../outside.csv", "archive/notes.csv"):
        bucket.put(f"data/{name}", "a,b\n")
    mirror, first = fetch(url, out), key(url, out)
    assert bucket.downloads() == ["interactions.csv", "items.csv", "notes.csv", "users.csv"]
    request = selection.pipeline(url, out, None).request
    assert request.settings.seed == 5 and request.unread == ["archive/"]
    fetch(url, out)
    assert bucket.downloads() == [] and key(url, out) == first
    bucket.export({"users": FRAMES["users"][1:]})
    bucket.system.rm(f"{bucket.name}/data/archive/notes.csv")
    fetch(url, out)
    assert bucket.downloads() == ["users.csv"] and key(url, out) != first and not (mirror.objects / "archive").exists()
    bucket.system.rm(f"{bucket.name}/data/items.csv")
    fetch(url, out)
    with pytest.raises(InputError, match=f"^{url}/items.csv: no such file"):
        key(url, out)
    with pytest.raises(InputError, match="no such folder"):
        fetch(f"{bucket.url}/dat", out)


def test_forgotten_users_leave_the_copies_and_stay_out(any_db, data, out):
    settings = any_db.load(traces.frames())
    fetch(data, out, settings)
    assert traces.holders(out)
    forget(traces.ID, out)
    assert traces.holders(out) == []
    for recent in (False, True):
        any_db(f"insert into interactions values (' {traces.ID}', 'j1', '2026-04-11 00:00:00')")
        mirror = fetch(data, out, settings, recent)
        assert traces.holders(out) == [] and len(cells(mirror.table("interactions"))) == 901


def test_forgotten_users_stay_out_of_a_buckets_copies(bucket, out):
    frames = traces.frames()
    url = bucket.export(frames | {"users_backup": frames["users"], "opted-out": frames["users"][29:32]})
    bucket.put("data/target_users.csv", f"{traces.ID}\nseeker1\n")
    settings = {"rules.block.users.user_id": "opted-out.csv"}
    fetch(url, out, settings)
    forget(traces.ID, out)
    mirror = fetch(url, out, settings)
    assert traces.holders(out) == []
    kept = {name: len(cells(mirror.objects / f"{name}.csv")) for name in ("users", "opted-out", "target_users")}
    assert kept == {"users": 60, "opted-out": 2, "target_users": 1}
    assert selection.pipeline(url, out, None, settings).request.unread == ["users_backup.csv"]
    bucket.downloads()
    bucket.put("data/sent.csv", f"user_id,item_id,sent_at\n{traces.ID},j1,2026-04-01\n")
    fetch(url, out, settings)
    assert bucket.downloads() == ["sent.csv", "users_backup.csv"] and traces.holders(out) == []


def test_a_workbook_keeps_all_its_tables_but_no_forgotten_user(bucket, out, tmp_path):
    with pd.ExcelWriter(tmp_path / "board.xlsx", engine="xlsxwriter") as book:
        for name in FRAMES:
            traces.frames()[name].to_excel(book, sheet_name=name, index=False)
    bucket.system.put_file(tmp_path / "board.xlsx", f"{bucket.name}/board.xlsx")
    settings = {f"data.files.{name}": "board.xlsx" for name in FRAMES}
    fetch(bucket.url, out, settings)
    forget(traces.ID, out)
    for _ in range(2):  # Fetched, and then kept.
        fetch(bucket.url, out, settings)
        exports = selection.pipeline(bucket.url, out, None, settings).request.exports.values()
        assert {own.table: len(cells(own.path)) for own in exports} == {"users": 60, "items": 80, "interactions": 901}
    assert traces.holders(out) == [] and all(own.read_bytes().startswith(b"PAR1") for own in out.rglob("*.xlsx"))


def test_init_writes_the_queries_and_no_password(any_db, data, out, monkeypatch):
    users = FRAMES["users"].rename(columns={"user_id": "id"}).assign(email="a@example.org", password_hash="x")
    past = pd.DataFrame({"user_id": [*users["id"]] * 2, "title": boards.TRADES * 30})
    others = {"schema_migrations": pd.DataFrame({"version": ["1"]}), "past_jobs": past}
    any_db.load({"seekers": users, "jobs": FRAMES["items"], "events": FRAMES["interactions"]} | others)
    any_db('alter table jobs add column "order" text')
    monkeypatch.setenv("BOARD_URL", any_db.url)
    told = write_remote_config(any_db.url, data)
    text = (data / "jobrec.toml").read_text()
    sql = tomllib.loads(text)["data"]["sql"]
    assert sql["users"] == "select id, skills, city from seekers" and PASSWORD not in text + told
    assert sql["url"] == (any_db.url if any_db.is_sqlite else "${BOARD_URL}")
    assert sql["user_details"] == {"past_jobs": "select user_id, title from past_jobs"}
    assert len(cells(fetch(data, out).table("items"))) == 80
    users = selection.pipeline(data, out, None).upstream["Ingest:sql/users.parquet"]
    assert list(users.parts["files"]) == ["sql/users.parquet", "sql/user_details/past_jobs.parquet"]
    with pytest.raises(InputError, match="already exists"):
        write_remote_config(any_db.url, data)
