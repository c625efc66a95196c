"""EncodeFeatures: from the users' and postings' columns to sparse matrices."""

import json

from jobrec.pipeline import store
from jobrec.pipeline.catalogue import item_rows, read_rows, user_rows
from jobrec.pipeline.encode import encode
from jobrec.pipeline.names import SIDES
from jobrec.pipeline.reading.status import check_live_columns
from jobrec.tasks.work import Work


def run(work: Work) -> int:
    tables = {table: read_rows(folders) for table, folders in work.ingested().items()}
    for side in SIDES:
        check_live_columns(tables[side].column_names, side, work.settings.data)
    users = user_rows(tables["users"], tables.get("target_users"), work.settings.sample)
    items = item_rows(tables["items"])
    features, vocabulary = encode({"users": users, "items": items}, work.layout, work.settings.features)
    store.save(work.folder / "features", features)
    store.save(work.folder / "vocabulary", vocabulary)
    (work.folder / "kinds.json").write_text(json.dumps(vocabulary.notes))
    return len(users) + len(items)
