"""A tiny board for whole runs: 60 users, a posting every half day, and 40 days of events that end at a given time."""

import numpy as np
import pandas as pd

TRADES, CITIES = ["Welder", "Nurse", "Driver", "Cook"], ["Ashby", "Brook", "Corve"]
# Few models, since these tests are about what surrounds them.
QUICK = {
    "use": ["popular", "item_knn", "concept_items"],
    "ranker.enabled": False,
    "live.enabled": False,
    "jobs.per_user": 100,
}


def tables(end="2026-04-11"):
    end, random = pd.Timestamp(end).tz_localize(None).floor("s"), np.random.default_rng(0)
    users, jobs = np.arange(60), np.arange(80)
    who, when = random.integers(60, size=900), np.linspace(39, 0, 900)
    newest = (80 - 2 * when).astype(int) - 1
    chosen = (newest - (newest - who) % 4 - 4 * random.integers(4, size=900)).clip(0)

    def ago(days):
        return (end - pd.to_timedelta(days, unit="D")).floor("s")

    return {
        "users": pd.DataFrame(
            {
                "user_id": [f"seeker{n}" for n in users],
                "skills": np.take(TRADES, users % 4),
                "city": np.take(CITIES, users % 3),
            }
        ),
        "items": pd.DataFrame(
            {
                "item_id": [f"j{n}" for n in jobs],
                "title": np.take(TRADES, jobs % 4),
                "city": np.take(CITIES, jobs % 3),
                "created_at": ago(40 - jobs / 2),
            }
        ),
        "interactions": pd.DataFrame(
            {"user_id": [f"seeker{n}" for n in who], "item_id": [f"j{n}" for n in chosen], "created_at": ago(when)}
        ),
    }


def export(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
