"""EncodeFeatures: from the users' and postings' columns to sparse matrices."""

import json

from jobrec.pipeline import store
from jobrec.pipeline.data.vocabulary import encode
from jobrec.pipeline.ingest.tables import item_rows, read_rows, user_rows
from jobrec.pipeline.names import SIDES
from jobrec.pipeline.schema.status import check_live_columns
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    tables = {table: read_rows(folders) for table, folders in context.ingested().items()}
    for side in SIDES:
        check_live_columns(tables[side].column_names, side, context.settings.data)
    users = user_rows(tables["users"], tables.get("target_users"), context.settings.sample)
    items = item_rows(tables["items"])
    features, vocabulary = encode({"users": users, "items": items}, context.layout, context.settings.features)
    store.save(context.folder / "features", features)
    store.save(context.folder / "vocabulary", vocabulary)
    (context.folder / "kinds.json").write_text(json.dumps(vocabulary.notes))
    return len(users) + len(items)
