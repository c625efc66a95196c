"""EncodeFeatures: from the users' and postings' columns to sparse matrices and embeddings."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module

from filelock import FileLock

from jobrec.pipeline.data.embedding import CachedEncoder
from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.text_model import Encoder
from jobrec.pipeline.numeric import store
from jobrec.pipeline.schema.status import check_live_columns
from jobrec.tasks.runtime.context import StepContext


def run(context: StepContext) -> int:
    id_maps: IdMaps = store.load(context.upstream["MapIds"] / "id_maps")
    profiles, settings = Profiles.of(context.ingested(), id_maps), context.settings
    for side, table in profiles.tables.items():
        check_live_columns(table.column_names, side, settings.data)
    with _text_encoder(context) as encoder:
        encoded = encode(profiles, context.layout, settings.features, encoder, settings.text.columns)
    store.save(context.folder / "features", encoded)
    return sum(map(len, profiles.tables.values()))


@contextmanager
def _text_encoder(context: StepContext) -> Iterator[CachedEncoder | None]:
    """Its cache lies beside the tasks' entries, since it must outlast any change to their inputs."""
    text, cache = context.settings.text, context.folder.parent
    if not text.model:
        yield None
        return
    device = import_module("jobrec.models.engine.gpu").choose_device(text.device, "text.device").type
    import_module("torch").set_num_threads(context.threads)
    encoder = Encoder(text.model, device)
    with FileLock(cache / "embeddings.lock"), closing(CachedEncoder(encoder, cache / "embeddings.sqlite")) as cached:
        yield cached
        cached.prune()
