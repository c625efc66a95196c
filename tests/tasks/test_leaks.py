"""What must not leave the exports, searched for in every file that a run writes."""

import re
import stat

import pyarrow.parquet as pq
import pytest

from jobrec.models import load
from jobrec.tasks import run
from jobrec.tasks.runtime.addresses import redacted
from jobrec.tasks.runtime.disk import private_bits
from tests.tasks.boards import QUICK, export, tables
from tests.tasks.helpers import command, read

SETTINGS = QUICK | {"features.items.internal_title": "ignore", "rules.block.users.visa_status": ["expired"]}
HISTORY = "viewed|applied|saved|shown|looked at|like [A-Z]|been active"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    frames = tables()
    users, items = frames["users"], frames["items"].rename(columns={"title": "job_name"})
    items = items.assign(
        internal_title="Qqsecret role", ceo_name="Qqboss", link="https://example.org/qqlink" + items.item_id
    )
    bio = "I cook. Call +44 (20) 7946-0958 or qqmail@example.org"
    users = users.assign(bio=bio, sexe="qqsex", health_condition="qqill", visa_status=["expired", *["qqvisa"] * 59])
    data = export(tmp_path_factory.mktemp("private") / "data", frames | {"users": users, "items": items})
    (data / "users.csv").chmod(0o600)
    return data, run(data, data.parent / "out", settings=SETTINGS).out


def files_with(out, text):
    def content(path):
        return str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()

    return [
        str(path.relative_to(out))
        for path in out.rglob("*")
        if path.is_file() and text.encode() in content(path).lower()
    ]


@pytest.mark.parametrize("text", ["qqsecret", "qqboss", "qqlink", "qqsex", "qqill", "qqmail", "7946-", "=7946"])
def test_left_out_columns_and_contact_details_reach_nothing(private, text):
    assert files_with(private[1], text) == []


def test_a_column_that_a_rule_reads_reaches_only_its_ingested_copy(private):
    _, out = private
    assert [name.split("-")[0] for name in files_with(out, "qqvisa")] == ["cache/Ingest"]
    assert "seeker0" not in set(read(out / "recommendations.csv").user_id)
    assert files_with(out, "i cook")


def test_candidates_reasons_tell_of_no_history_but_explain_does(private):
    _, out = private
    candidates, model = read(out / "candidates.csv"), load(out / "model")
    for reasons in (candidates.reason, model.candidates_for(candidates.item_id[0]).reason):
        assert not reasons.str.contains(HISTORY).any() and reasons.str.contains("fits their interests").any()
    assert model.explain_candidate(candidates.item_id[0]).reason.str.contains("they viewed").any()
    assert read(out / "recommendations.csv").reason.str.contains("you viewed").any()


def test_the_report_names_no_user(private):
    page = (private[1] / "report.html").read_text()
    assert "One of the users with 10 or more events" in page and not re.search(r"seeker\d", page)


def open_to_others(folder):
    return [path for path in folder.rglob("*") if not path.is_symlink() and path.stat().st_mode & 0o077]


def test_nothing_is_more_open_than_the_exports(private, tmp_path):
    _, out = private
    (tmp_path / "one.csv").write_text("an earlier answer")
    assert command("recommend", out / "model", "--user", "seeker1", "--out", tmp_path / "one.csv").returncode == 0
    assert open_to_others(out) == open_to_others(tmp_path) == []


def test_exports_that_are_closed_later_close_the_earlier_copies(tmp_path):
    data = export(tmp_path / "data", tables())
    out = run(data, tmp_path / "out", settings=QUICK | {"push.history_in_reasons": True}).out
    assert read(out / "candidates.csv").reason.str.contains("they viewed").any()
    assert stat.S_IMODE((out / "candidates.csv").stat().st_mode) == stat.S_IMODE((data / "users.csv").stat().st_mode)
    data.chmod(0o700)
    (mine := out / "releases/mine.txt").write_text("not jobrec's")
    assert run(data, out, settings=QUICK | {"push.history_in_reasons": True}).ran == []
    assert open_to_others(out) == [mine.parent, mine]


@pytest.mark.parametrize(("file", "folder", "bits"), [(0o644, 0o755, 0), (0o640, 0o755, 0o007), (0o644, 0o700, 0o077)])
def test_the_bits_to_withhold(tmp_path, file, folder, bits):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/users.csv").touch()
    (tmp_path / "data/users.csv").chmod(file)
    (tmp_path / "data").chmod(folder)
    assert private_bits([tmp_path / "data/users.csv"], tmp_path / "out") == bits


@pytest.mark.parametrize("option", ["--scheduler-url", "--dask-address"])
@pytest.mark.parametrize("password", ["hunter2", "hunter2/x@y"])
def test_a_password_is_never_printed(private, tmp_path, luigid, option, password):
    luigid.stop(9)
    scheme = "http" if option == "--scheduler-url" else "tcp"
    done = command(
        "run", private[0], "--out", tmp_path / "out", option, f"{scheme}://127.0.0.1:{password}@127.0.0.1:{luigid.port}"
    )
    assert done.returncode == 2 and ("***@127.0.0.1" in done.stderr or "cannot send" in done.stderr)
    assert "hunter2" not in done.stdout + done.stderr


def test_luigis_own_log_loses_the_password():
    line = "Failed connecting to remote scheduler 'http://ops:pw@host:8082'"
    assert (
        redacted(line, "http://ops:pw@host:8082/") == "Failed connecting to remote scheduler 'http://ops:***@host:8082'"
    )
