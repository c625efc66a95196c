import json
from types import SimpleNamespace

from jobrec.tasks.cli.terminal import show_result


def test_empty_lists_and_an_empty_test_fold_are_said_in_words(first_run, tmp_path, capsys):
    summary = json.loads((first_run / "out/summary.json").read_text())
    assert summary["lists"]["jobs"]["targets"] > summary["lists"]["jobs"]["empty"] == 0
    summary["lists"] = {"jobs": {"targets": 40, "empty": 39}, "push": {"targets": 0, "empty": 0}}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "run.json").write_text((first_run / "out/run.json").read_text())
    untested = {"final": {"targets": 0, "ndcg": None}}
    show_result(
        SimpleNamespace(
            out=tmp_path,
            metrics={"jobs": untested, "push": untested},
            changed=[],
            unread=[],
            ran=["Export"],
            why_full_run=None,
        )
    )
    shown = capsys.readouterr().out
    for words in ("user: not tested", "39 of 40 lists are empty", "no open job was posted in the last 7 days"):
        assert words in shown
