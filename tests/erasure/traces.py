"""A board with one person who can be told by every trace that they leave, and the search for such traces."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jobrec.pipeline.numeric import store
from tests.tasks.boards import QUICK, tables

ID, WORD, TOWN = "zx-quillfeather-77", "glassblowing", "Yrrwick"
TRACES = (ID, WORD, TOWN.lower(), "blow", TOWN)  # "blow" is a fragment of their word.
SETTINGS = QUICK | {
    "use": ["popular", "user_knn", "item_knn", "profile_match", "fm"],
    "fm.factors": 4,
    "jobs.per_user": 10,
    "push.per_job": 30,
    "rules.block.pairs": [[ID, "j3"], ["seeker1", "j79"]],
}


def frames(end="2026-04-11"):
    """They are in every table, in the middle of the users, and one of their rows is rejected."""
    board = tables(end)
    users, events = board["users"], board["interactions"]
    theirs = pd.DataFrame({"user_id": [ID], "skills": [f"Welder|{WORD}"], "city": [TOWN]})
    own = events[events.user_id.isin(["seeker0", "seeker4"])].assign(user_id=ID)
    board["users"] = pd.concat([users[:30], theirs, users[30:]])
    board["items"]["company"] = [f"firm{n}" for n in np.arange(80) % 40]
    board["interactions"] = pd.concat([events, own, own[:1], events[:1]])
    board["impressions"] = pd.concat([own, events[-200:]])
    board["blocked"] = pd.DataFrame({"user_id": [ID, "seeker2"], "item_id": ["j0", "j78"]})
    return board


def leaves(tree):
    if isinstance(tree, dict | list):
        return [leaf for own in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(own)]
    if isinstance(tree, pa.Array):
        return [buffer.to_pybytes() for buffer in tree.buffers() if buffer]
    return [tree.tobytes()] if isinstance(tree, np.ndarray) else []


def content(path):
    """Its bytes, and those that are compressed in it: also the unused values of a Parquet dictionary."""
    found = [path.read_bytes()]
    if found[0].startswith(b"PAR1"):
        for column in pq.read_table(path, read_dictionary=pq.read_schema(path).names).columns:
            for chunk in column.chunks:
                found.append(str(getattr(chunk, "dictionary", chunk).to_pylist()).encode())
    if path.suffix == ".bin" and path.with_suffix(".json").exists():
        with suppress(Exception):  # A test may have damaged it.
            found += leaves(
                store.parse(path.with_suffix(".json").read_bytes(), store.read_bytes(path), lambda *own: own[2])
            )
    return b"\n".join(found)


def holders(folder, traces=TRACES):
    """The files under the folder that have any of the traces, in their content or their name."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(
        name
        for path in files
        for name, held in [(str(path.relative_to(folder)), content(path))]
        if any(trace.encode() in held or trace in name for trace in traces)
    )
