import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

BIN = Path(sys.executable).parent


def command(*arguments):
    return subprocess.run([BIN / "jobrec", *map(str, arguments)], capture_output=True, text=True, timeout=300)


def read(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


def lists(out):
    return {name: (out / name).read_bytes() for name in ("recommendations.csv", "candidates.csv", "metrics.json")}


def writer(files):
    """What `Entry.build` takes, for an entry with these texts."""

    def make(folder):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        return {}

    return make


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def name_postings_without_events(data):
    """As targets, so that the folds ask for candidates for brand-new postings."""
    items, events = read(data / "items.csv"), read(data / "interactions.csv")
    items.item_id[~items.item_id.isin(events.item_id)].to_csv(data / "target_items.csv", index=False)
