"""EncodeFeatures: from the users' and postings' columns to sparse matrices."""

from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.numeric import store
from jobrec.pipeline.schema.status import check_live_columns
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    id_maps: IdMaps = store.load(context.upstream["MapIds"] / "id_maps")
    profiles = Profiles.of(context.ingested(), id_maps)
    for side, table in profiles.tables.items():
        check_live_columns(table.column_names, side, context.settings.data)
    store.save(context.folder / "features", encode(profiles, context.layout, context.settings.features))
    return sum(map(len, profiles.tables.values()))
