import re
import tomllib

import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.ingest.init import write_config
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.settings.loading import combine, preset
from jobrec.pipeline.sources.files import find_files
from tests.reading.exports import read, write


def configure(folder, files):
    for name, content in files.items():
        write(folder, content, name)
    text = write_config(folder).read_text()
    return text, DataSettings(**tomllib.loads(text)["data"])


def test_usual_exports_need_no_settings(tmp_path):
    files = {
        "users.csv": "user_id,email\n1,a@example.org\n",
        "items.csv": "id,title\n1,Welder\n",
        "interactions.csv": "user_id,item_id,interaction_type,created_at\n1,1,view,2026-01-31\n",
    }
    text, settings = configure(tmp_path, files)
    assert find_files(tmp_path, settings) == find_files(tmp_path, DataSettings())
    for shown in ('# items = "items.csv"', '# item_id = "id"', '# view = "click"', '# title = "text"', "personal"):
        assert shown in text
    assert text.count("GUESS") == text.count("UNDECIDED") == 1


def test_the_examples_of_rules_are_valid_settings_once_uncommented(tmp_path):
    text, _ = configure(tmp_path, {"users.csv": "user_id\n1\n"})
    assert "rules" not in tomllib.loads(text)
    examples = re.sub(r"(?m)^# ", "", text[text.index("# [rules]") :])
    settings = combine([preset("default"), tomllib.loads(examples)])
    assert settings.rules.match["commute"].within_km == 50 and settings.caps.lists_per_user == 1


def test_clear_guesses_make_unfamiliar_exports_readable(tmp_path):
    log = "Who;Vacancy No;What happened;When\nc1;v1;Viewed;31.01.2026 10:00\nc2;v1;Applied;01.02.2026 10:00\n"
    files = {
        "Job Seekers.csv": "Export of today\n\nCandidate Ref;Skills;State\nc1;a|b;ID\nc2;b;OH\n",
        "vacancies.csv": "Ref,Job Title,Date Posted,Closing Date\nv1,Welder,2026-01-02,2026-03-01\n",
        "job_activity_2026-01-31.csv": log,
        "job_activity_2026-02-01.csv": log,
    }
    text, settings = configure(tmp_path, files)
    assert settings.files["interactions"] == "job_activity_[0-9]*"
    assert settings.columns["items"] == {"item_id": "Ref", "created_at": "Date Posted", "closes_at": "Closing Date"}
    assert '# skills = "list"' in text
    events = read_file(find_files(tmp_path, settings)["interactions"][1], "interactions", "plain", settings)
    assert events.select(["user_id", "kind"]).to_pydict() == {"user_id": ["c1", "c2"], "kind": [1, 3]}


def test_the_id_is_told_from_a_title_called_position(tmp_path):
    _, settings = configure(tmp_path, {"adverts.csv": "Position,Advert ID\nWelder,v1\n"})
    assert settings.columns["items"] == {"item_id": "Advert ID"}


def test_events_under_an_unfamiliar_header_do_not_pass_as_clicks(tmp_path):
    log = "user_id,item_id,created_at,kind\n1,1,2026-01-31,{}\n1,2,2026-01-31,{}\n"
    with pytest.raises(InputError, match=r"line 2: column 'kind' .*'hide'.*interactions\.interaction_type"):
        read(tmp_path, log.format("job_view", "hide"), "interactions")
    assert read(tmp_path, log.format("search_click", "mail_click"), "interactions")["kind"] == [1, 1]
    _, settings = configure(tmp_path, {"tracking.csv": log.format("job_view", "hide")})
    assert read_file(tmp_path / "tracking.csv", "interactions", "plain", settings)["kind"].to_pylist() == [1, 4]


def test_what_is_unclear_is_marked_and_stays_valid_toml(tmp_path):
    files = {
        "users.csv": 'a,"b\n""x"" = \x7f"\n7,8\n',
        "interactions.csv": 'user_id,item_id,type,created_at\n1,1,"po\nke\\",03/04/2026\n1,1,unsaved,03/04/2026\n',
    }
    text, settings = configure(tmp_path, files)
    assert not settings.events
    undecided = [line for line in text.splitlines() if "UNDECIDED" in line]
    for subject in ("# items =", "# user_id =", "# unsaved =", r'"po\nke\\"', "date_order"):
        assert any(subject in line for line in undecided)


def test_unreadable_files_are_noted(tmp_path):
    text, _ = configure(tmp_path, {"users.csv": "", "items.csv": 'id,a\n1,"b\n', "events.csv": "x", "events.tsv": "x"})
    for problem in ("the file is empty", "quote is not closed", "looks like a copy of events.csv"):
        assert problem in text


def test_nothing_is_overwritten_or_created(tmp_path):
    path = write(tmp_path, "mine", "jobrec.toml")
    with pytest.raises(InputError, match="already exists"):
        write_config(tmp_path)
    assert path.read_text() == "mine"
    with pytest.raises(InputError, match="cannot read this folder"):
        write_config(tmp_path / "absent")
