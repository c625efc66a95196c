"""The tiny board, as other systems would export it. Each function fills a folder and returns it."""

import csv
import json

import numpy as np
import pandas as pd

from tests.reading.exports import workbook
from tests.tasks.boards import export, tables


def unix(times):
    return times.astype("datetime64[s]").astype("int64")


def numbered():
    """With the ids 1, 2, 3 on both sides."""
    board = tables()
    for frame in board.values():
        for name in {"user_id", "item_id"} & set(frame):
            frame[name] = frame[name].str.extract(r"(\d+)")[0].astype(int) + 1
    return board["users"], board["items"], board["interactions"]


def wide(folder):
    users, items, events = numbered()
    log = events.rename(columns={"created_at": "seen"}).merge(items).merge(users, on="user_id", suffixes=("", "_user"))
    written, random = "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)", np.random.default_rng(0)
    views = {
        "Applicant.ID": log.user_id,
        "Job.ID": log.item_id,
        "Title": log.title,
        "Type": np.where(log.item_id % 5, "Full time", "Part time"),
        "City": log.city,
        "Home": log.city_user,
        "created_at": log.created_at,
        "View.Start": log.seen.dt.strftime(written),
        "View.End": (log.seen + pd.Timedelta(minutes=2)).dt.strftime(written).where(log.index % 9 > 0),
        "Device": random.choice(["web", "app"], len(log), p=[0.97, 0.03]),
    }
    past = pd.concat([users, users.assign(skills="Shop assistant")]).rename(columns={"user_id": "Applicant.ID"})
    return export(
        folder,
        {
            "Job_Views": pd.DataFrame(views),
            "Experience": past.rename(columns={"skills": "Position", "city": "Employer.Town"}),
            "Interests": past[["Applicant.ID", "skills"]][:80].rename(columns={"skills": "Wanted"}),
        },
    )


def nameless(folder):
    users, items, events = numbered()
    skills = pd.concat([users, users.assign(skills="Teamwork")]).assign(id=range(1, 121))
    frames = {
        "t1": users.set_axis(["pk", "headline", "city"], axis=1),
        "t2": items.rename(columns={"item_id": "pk"}),
        "t3": events[["item_id", "user_id", "created_at"]].set_axis([*"abc"], axis=1),
        "t4": skills[["id", "user_id", "skills"]].rename(columns={"user_id": "owner"}),
    }
    return export(folder, frames)


def sheets(folder):
    folder.mkdir(exist_ok=True)
    named = zip(["Seekers", "Vacancies", "Activity"], numbered(), strict=True)
    workbook(folder / "board.xlsx", {name: [list(own), *own.astype(object).to_numpy().tolist()] for name, own in named})
    return folder


def mysql(folder):
    board = tables()
    items = board.pop("items").astype(str)
    items.loc[3, ["title", "created_at"]] = ['Cook, 12" pizzas', "2026-02-30"]
    dialect = {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"}
    items.to_csv(export(folder, board) / "items.csv", index=False, **dialect)
    return folder


def ga4(folder, signed_in=False):
    _, items, events = numbered()
    postings = {
        own.item_id: {"item_id": str(own.item_id), "item_name": own.title, "item_category": own.city}
        for own in items.itertuples()
    }
    lines = [
        {
            "event_date": own.created_at.strftime("%Y%m%d"),
            "event_timestamp": str(int(own.created_at.timestamp() * 1e6)),
            "event_name": name,
            "event_params": [{"key": "page_title", "value": {"string_value": "Jobs"}}],
            "user_id": f"u{own.user_id}" if signed_in or own.user_id < 9 else None,
            "user_pseudo_id": f"{own.user_id}40817.1772342030",
            "device": {"category": "mobile"},
            "items": [postings[job] for job in jobs],
        }
        for own in events[::2].itertuples()
        for name, jobs in (("page_view", []), ("view_item_list", [own.item_id, 1]), ("view_item", [own.item_id]))
    ]
    (export(folder, {}) / "events_20260411.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder


def personalize(folder):
    users, items, events = numbered()
    items["creation_timestamp"], events["timestamp"] = unix(items.pop("created_at")), unix(events.pop("created_at"))
    events["event_type"], events["event_value"] = np.where(events.index % 9, "View", "Purchase"), 1.0
    frames = {"users": users, "items": items, "interactions": events}
    return export(folder, {name: frame.rename(columns=str.upper) for name, frame in frames.items()})


def movielens(folder):
    _, items, events = numbered()
    ratings = pd.DataFrame(
        {"userId": events.user_id, "movieId": events.item_id, "rating": 4.5, "timestamp": unix(events.created_at)}
    )
    frames = {
        "movies": pd.DataFrame({"movieId": items.item_id, "title": items.title, "genres": items.city + "|Drama"}),
        "ratings": ratings,
        "tags": ratings.rename(columns={"rating": "tag"}).assign(tag="long")[:99],
        "links": pd.DataFrame({"movieId": items.item_id, "imdbId": items.item_id + 9000}),
    }
    return export(folder, frames)
