"""EncodeFeatures: from the users' and postings' columns to sparse matrices."""

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.vocabulary import encode
from jobrec.pipeline.names import SIDES
from jobrec.pipeline.numeric import store
from jobrec.pipeline.schema.status import check_live_columns
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    id_maps: IdMaps = store.load(context.upstream["MapIds"] / "id_maps")
    tables = {side: id_maps.read(context.ingested(), side) for side in SIDES}
    for side, table in tables.items():
        check_live_columns(table.column_names, side, context.settings.data)
    store.save(context.folder / "features", encode(tables, context.layout, context.settings.features))
    return sum(map(len, tables.values()))
