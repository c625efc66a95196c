import hashlib
import json
import re
from importlib import metadata

from jobrec.tasks import selection
from jobrec.tasks.cli.status import status_of
from jobrec.tasks.runtime import step
from tests.tasks.helpers import command


def reasons(data, out, **settings):
    statuses = map(status_of, selection.pipeline(data, out, "smoke", settings).graph.values())
    return {each.task: each.why for each in statuses if each.state != "cached"}


def test_status_names_the_file_that_changed(board):
    assert reasons(*board) == {}
    with (board[0] / "users.csv").open("a") as users:
        users.write("\n")
    why = reasons(*board)
    assert why["Ingest:users.csv"] == "file users.csv changed"
    assert why["MapIds"] == "Ingest:users.csv changed"
    assert "Ingest:items.csv" not in why


def test_status_names_the_setting_that_changed(board):
    assert reasons(*board, **{"fm.factors": 4})["TrainFM:fm"] == "setting fm.factors changed from 8 to 4"


def test_status_names_the_code_that_changed(board, monkeypatch):
    real, edited = step.code_digests, "jobrec.tasks.steps.report"

    def after_an_edit(*modules):
        return {name: "other" if name == edited else code for name, code in real(*modules).items()}

    monkeypatch.setattr(step, "code_digests", after_an_edit)
    assert reasons(*board) == {
        "Report": f"code in {edited} changed",
        "Pipeline": "the published outputs are from a different run",
    }


def test_status_names_damage(board):
    next(board[1].glob("cache/Plan-*/timeline.json")).unlink()
    (board[1] / "current/candidates.csv").write_text("")
    assert reasons(*board) == {
        "Plan": "its files in the cache are missing or damaged",
        "Pipeline": "outputs are missing or damaged",
    }


def test_the_status_command_takes_runs_options_and_writes_nothing(first_run, tmp_path):
    done = command("status", first_run / "data", "--out", tmp_path / "new", "--task", "EncodeFeatures", "--workers", 2)
    assert re.findall(r"(\w+) +(\S+) +(.*)", done.stdout) == [
        ("due", "Ingest:users.csv", "it is not in the cache"),
        ("due", "Ingest:items.csv", "it is not in the cache"),
        ("due", "MapIds", "it is not in the cache"),
        ("due", "EncodeFeatures", "it is not in the cache"),
    ]
    assert not (tmp_path / "new").exists()


def test_the_run_record_lists_inputs_settings_and_versions(first_run):
    record = json.loads((first_run / "out/run.json").read_text())
    files = first_run.glob("data/*.csv")
    assert record["inputs"] == {f.name: {"sha256": hashlib.sha256(f.read_bytes()).hexdigest()} for f in files}
    assert record["settings"]["fm"]["factors"] == 8
    assert record["device"] == record["settings"]["fm"]["device"] != "auto"
    assert record["versions"]["torch"] == metadata.version("torch")
    assert record["tasks"]["TrainFM:fm"]["peak_bytes"] > 0
