"""Writes the tutorial's three exports: generated data, saved as untidily as a spreadsheet and a database would.

python docs/tutorial_exports.py FOLDER
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from jobrec.pipeline.synth.generate import generate

EVENTS = {"click": "Viewed", "bookmark": "Shortlisted", "apply": "Applied", "delete": "Not interested"}


def day_first(times: pd.Series, pattern: str) -> pd.Series:
    return pd.to_datetime(times).dt.strftime(pattern)


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch, "data"), "plain", 0.001, 0)
        users, items, events = (
            pd.read_csv(Path(scratch, f"data/{name}.csv"), dtype=str) for name in ("users", "items", "interactions")
        )
    folder.mkdir()
    seekers = {
        "Candidate No": users.user_id.str.zfill(5),
        "E-Mail": users.user_id + "@example.org",
        "Desired Roles": users.roles,
        "Skills": users.skills,
        "City": users.city.replace("Munich", "München"),
        "Country": users.country,
        "Level": users.career_level,
    }
    text = "Job seekers, all regions\r\n\r\n" + pd.DataFrame(seekers).to_csv(
        sep=";", index=False, lineterminator="\r\n"
    )
    (folder / "Job Seekers.csv").write_bytes(text.encode("cp1252"))
    vacancies = {
        "Job Ref": "J-" + items.item_id,
        "Job Title": items.title,
        "Skills": items.skills,
        "Employer": items.company,
        "City": items.city.replace("Munich", "München"),
        "Country": items.country,
        "Level": items.career_level,
        "Salary": items.salary.astype(float)
        .map("{:_.2f} €".format, na_action="ignore")
        .str.translate({46: ",", 95: "."}),
        "Date Posted": day_first(items.created_at, "%d.%m.%Y %H:%M"),
        "Deadline": day_first(items.closes_at, "%d.%m.%Y"),
    }
    pd.DataFrame(vacancies).to_csv(folder / "vacancies.txt", sep="\t", index=False, encoding="utf-16")
    events = events[events.interaction_type.isin(EVENTS)]
    activity = {
        "When": day_first(events.created_at, "%d/%m/%Y %H:%M:%S"),
        "Who": events.user_id.str.zfill(5),
        "Vacancy": "J-" + events.item_id,
        "What": events.interaction_type.map(EVENTS),
    }
    pd.DataFrame(activity).to_csv(folder / "activity_log.csv.gz", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
