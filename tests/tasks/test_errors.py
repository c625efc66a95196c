import pytest

from jobrec.pipeline.errors import InputError
from jobrec.tasks import TaskError, run
from tests.tasks.helpers import command, lists


def remove_items(data):
    (data / "items.csv").unlink()


def rename_column(data):
    path = data / "interactions.csv"
    path.write_text(path.read_text().replace("item_id", "thing", 1))


def spoil_line_5(data):
    path = data / "interactions.csv"
    lines = path.read_text().splitlines()
    lines[4] = lines[4].rpartition(",")[0] + ",yesterday"
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (remove_items, ["items.csv"]),
        (rename_column, ["interactions.csv", "item_id"]),
        (spoil_line_5, ["interactions.csv", "line 5", "yesterday"]),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_the_outputs(board, damage, words):
    data, out = board
    before = lists(out)
    damage(data)
    done = command("run", data, "--out", out, "--config", "smoke")
    assert done.returncode == 2
    assert all(word in done.stderr for word in words), done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert lists(out) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": ["fm.factor=3"]}, "Did you mean factors"),
        ({"settings": {"use": ["item_nn"]}}, "Did you mean item_knn"),
        ({"settings": {"ensembles.cf.members": ["stack"]}}, "cycle"),
        ({"settings": {"ensembles.cf.members": ["popolar"]}}, "Did you mean popular"),
        ({"task": "Ensamble"}, "Did you mean Ensemble"),
    ],
)
def test_a_mistyped_request_is_refused_before_any_work(board, options, message):
    with pytest.raises(InputError, match=message):
        run(*board, **options)


def test_a_users_own_file_is_never_replaced(board):
    data, out = board
    (out / "metrics.json").unlink()
    (out / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match="not written by jobrec"):
        run(data, out, config="smoke")
    assert (out / "metrics.json").read_text() == "mine"


def test_a_failed_task_names_its_cause_and_the_command_that_reruns_it(board):
    data, out = board
    kinds = next(out.glob("cache/EncodeFeatures-*/kinds.json"))
    kinds.write_text("?" * kinds.stat().st_size)
    with pytest.raises(TaskError, match=r"(?s)Export failed: JSONDecodeError.*Log: .*--task Export"):
        run(data, out, config="smoke", force="Export")
