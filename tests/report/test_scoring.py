from collections.abc import Iterable
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.submissions import Score, score
from jobrec.tasks.cli.commands import app

HEADER = "user_id,item_id,interaction_type,created_at\n"
# Each user's event types on the one job. A, D and F are premium.
REACTIONS = {"A": [1, 2], "B": [4], "C": [1, 4], "D": [5], "E": [0], "F": [4]}


def joined(ids: Iterable[object]) -> str:
    return ",".join(map(str, ids))


def scored(folder: Path, lines: str, events: Iterable[tuple[object, object, int]], year: int = 2016) -> Score:
    (folder / "lists.tsv").write_text(lines)
    (folder / "truth.csv").write_text(HEADER + "".join(f"{joined(event)},1500000000\n" for event in events))
    return score(folder / "lists.tsv", folder / "truth.csv", year, folder if year == 2017 else None)


def pushed(folder: Path, lines: str, paid: int) -> Score:
    (folder / "users.csv").write_text("id,premium\n" + "".join(f"{u},{int(u in 'ADF')}\n" for u in REACTIONS))
    (folder / "items.csv").write_text(f"id,is_paid\n7,{paid}\n8,0\n")
    (folder / "interactions.csv").write_text(HEADER)
    return scored(folder, lines, [(user, 7, kind) for user, kinds in REACTIONS.items() for kind in kinds], 2017)


@pytest.mark.parametrize(
    ("length", "relevant", "points"),
    [
        (1, [1], 57.1667),
        (30, [3], 47.1667),
        (30, [5], 42.1667),
        (30, [20], 40.5),
        (30, [21], 40),
        (31, [31], 0),
        (5, [2, 5, 99], 52.6667),
        (30, [1, 4, 6, 20, 30, 98, 99], 61.2857),
        (30, range(1, 31), 100),
        (30, range(1, 41), 95),
    ],
)
def test_2016_worked_examples(tmp_path: Path, length: int, relevant: list[int], points: float) -> None:
    result = scored(tmp_path, f"9\t{joined(range(1, length + 1))}\n", [(9, job, 1) for job in relevant])
    assert result.total == pytest.approx(points, abs=1e-4)


@pytest.mark.parametrize(
    ("users", "paid", "points"),
    [("ABCDEF", 1, 73), ("ABCDEF", 0, 48), ("BF", 1, -30), ("BCF", 0, -4), ("C", 0, 26), ("C", 1, 51)],
)
def test_2017_worked_examples(tmp_path: Path, users: str, paid: int, points: float) -> None:
    assert pushed(tmp_path, f"7\t{joined(users)}\n", paid) == Score(points, [])


def test_breaches_are_named_by_line_and_earn_nothing(tmp_path: Path) -> None:
    lines = ["user_id\titems", "1\t5,5", "1\t6", f"2\t{joined(range(31))}", "3 5", "", "4\t5,,6", "5\t"]
    result = scored(tmp_path, "\r\n".join(lines), [(1, 5, 1), (2, 30, 1), (3, 5, 1), (4, 5, 1)])
    assert [message.split(": ")[:2] for message in result.messages[:-1]] == [
        ["Line 2", "repeated entry"],
        ["Line 3", "repeated list"],
        ["Line 4", "too long"],
        ["Line 5", "malformed"],
        ["Line 7", "malformed"],
    ]
    assert result.total == pytest.approx(57.1667, abs=1e-4)


def test_ids_that_are_not_targets_count_and_the_total_without_them_is_given(tmp_path: Path) -> None:
    (tmp_path / "target_users.csv").write_text("user_id\nC\n")
    (tmp_path / "target_items.csv").write_text("item_id\n7\n")
    result = pushed(tmp_path, "7\tC,D\n8\tC\n", paid=0)
    assert result.total == 66 and result.messages[-1].endswith("it would be 26.0000.")
    assert result.messages[:2] == [
        "Line 1: not in the target files: user_id 'D'.",
        "Line 2: not in the target files: item_id '8'.",
    ]


@pytest.mark.parametrize(("lines", "events"), [("", [(1, 5, 1)]), ("1\t5\n", []), ("", [])])
def test_empty_files_score_zero(tmp_path: Path, lines: str, events: list[tuple[int, int, int]]) -> None:
    assert scored(tmp_path, lines, events).total == 0


def test_a_missing_file_is_named(tmp_path: Path) -> None:
    with pytest.raises(InputError, match=r"lists\.tsv: no such file"):
        score(tmp_path / "lists.tsv", tmp_path / "truth.csv", 2016)


def test_the_command_prints_the_total_last(tmp_path: Path) -> None:
    scored(tmp_path, "1\t5\n" + "broken\n" * 25, [(1, 5, 1)])
    files = [str(tmp_path / "lists.tsv"), str(tmp_path / "truth.csv")]
    result = CliRunner().invoke(app, ["score", *files, "--metric", "2016"])
    assert result.exit_code == 0 and "... and 15 more: malformed." in result.output
    assert result.output.splitlines()[-1] == "57.1667"
