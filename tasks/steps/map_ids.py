"""MapIds: a row number for every user and job."""

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.numeric import store
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    id_maps = IdMaps.of(context.ingested(), context.settings.sample)
    store.save(context.folder / "id_maps", id_maps)
    return sum(map(len, id_maps.ids.values()))
