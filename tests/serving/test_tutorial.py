"""The tutorial's blocks, run in order as a reader would."""

import io
import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from jobrec.models import load
from tests.tasks.helpers import BIN, command, read

DOCS = Path(__file__).parents[2] / "docs"
LEVELS = ["student", "entry", "experienced", "senior", "lead", "executive"]


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The reader's folder, and what each block printed."""
    folder, printed = tmp_path_factory.mktemp("tutorial"), []
    (folder / "docs").symlink_to(DOCS)
    config, environment = folder / "board/jobrec.toml", os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S):
        if language == "toml":
            text, settled = re.subn(r"# Shortlisted = .*\n", block, config.read_text())
            config.write_text(text if settled else text + block)
        elif language == "text" and block.startswith("["):
            assert block in config.read_text()
        elif language != "text":
            program = ["sh", "-ec", block] if language == "sh" else ["python", "-c", block]
            done = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)
    return folder, printed


@pytest.fixture(scope="module")
def exports(followed):
    board = followed[0] / "board"
    users = pd.read_csv(board / "Job Seekers.csv", sep=";", skiprows=2, encoding="cp1252", dtype=str)
    return users, pd.read_csv(board / "vacancies.txt", sep="\t", encoding="utf-16", dtype=str)


def assert_within_the_rules(lists, users, jobs):
    user = users.set_index("Candidate No").loc[lists.user_id].reset_index()
    job = jobs.set_index("Job Ref").loc[lists.item_id].reset_index()
    assert len(lists) and not (job.Employer == "Company 1").any()
    assert ((user.Country == job.Country) | user.Country.isna() | job.Country.isna()).all()
    levels = {name: number for number, name in enumerate(LEVELS)}
    assert not ((user.Level.map(levels) - job.Level.map(levels)).abs() > 1).any()


def test_the_lists_keep_the_rules_and_give_reasons_in_the_boards_words(followed, exports):
    jobs, candidates = (read(followed[0] / f"lists/{stem}.csv") for stem in ("recommendations", "candidates"))
    assert (exports[1].Employer == "Company 1").any()
    for lists in (jobs, candidates):
        assert_within_the_rules(lists, *exports)
    assert candidates.user_id.value_counts().max() == 5
    for words in (", which you shortlisted", "same employer"):
        assert jobs.reason.str.contains(words).any()


def test_the_commands_print_what_the_page_says(followed):
    *_, explained, between, from_python = followed[1]
    assert explained.startswith("user_id '00451', item_id 'J-") and "rank 1" in explained
    jobs, candidates, similar = (read(io.StringIO(text)) for text in re.split(r"\n(?=item_id)", between))
    assert (len(jobs), len(candidates), len(similar)) == (3, 3, 3)
    assert set(jobs.user_id) == {"99001"} and set(candidates.item_id) == set(similar.item_id) == {"J-9001"}
    assert from_python.count("99001") == 3


def test_the_rules_hold_for_profiles_and_postings_that_arrive_later(followed, exports):
    model, (users, jobs) = load(followed[0] / "lists/model"), exports
    new_users = users[:200].assign(**{"Candidate No": "new " + users["Candidate No"]})
    assert_within_the_rules(model.jobs_for(new_users), new_users, jobs)
    new_jobs = jobs.assign(**{"Job Ref": "new " + jobs["Job Ref"]}).drop(columns=["Date Posted", "Deadline"])[:300]
    with pytest.warns(UserWarning, match="Blocked"):
        assert_within_the_rules(model.candidates_for(new_jobs), users, new_jobs)
    # A frame that lacks a known user's country does not free them from the rule.
    assert_within_the_rules(model.jobs_for(users[["Candidate No", "Skills"]][:200]), users, jobs)


def test_a_lone_date_is_read_in_the_order_of_the_exports(followed):
    model = load(followed[0] / "lists/model")
    assert pd.Timestamp("2025-02-12", tz="UTC") < model.as_of < pd.Timestamp("2025-12-02", tz="UTC")
    with pytest.warns(UserWarning, match="'february'"):
        postings = pd.DataFrame({"Job Ref": ["december", "february"], "Deadline": ["02.12.2025", "12.02.2025"]})
        assert set(model.candidates_for(postings).item_id) == {"december"}


def test_an_id_that_looks_like_a_formula_stays_text(followed, tmp_path):
    (tmp_path / "new.csv").write_text('Candidate No\n=1+1\n"a;=2"\n')
    model, out = followed[0] / "lists/model", tmp_path / "jobs.csv"
    assert command("recommend", model, "--users", tmp_path / "new.csv", "--count", 1, "--out", out).returncode == 0
    assert [line.split(",")[0] for line in out.read_text().splitlines()] == ["user_id", "'=1+1", '"a;=2"']


def test_a_bad_request_is_a_short_message(followed):
    refused = command("recommend", followed[0] / "lists/model", "--user", "451")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("jobrec: The model knows no user '451'") and refused.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["signups.csv", "lists/recommendations.csv", "jobs.xlsx"])
def test_recommend_writes_over_neither_its_input_nor_the_runs_lists(followed, name):
    folder, out = followed[0], followed[0] / name
    before = out.exists() and out.read_bytes()
    refused = command("recommend", folder / "lists/model", "--users", folder / "signups.csv", "--out", out)
    assert refused.returncode == 2 and refused.stderr.startswith("jobrec: --out")
    assert before == (out.exists() and out.read_bytes())


def test_an_empty_answer_is_remarked_on(followed):
    answer = command("recommend", followed[0] / "lists/model", "--user", "00451", "--at", "2099-01-01")
    assert (answer.returncode, answer.stdout.count("\n")) == (0, 1) and "Nothing is listed" in answer.stderr
