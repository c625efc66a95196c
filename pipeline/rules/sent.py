"""The jobs that were sent to each user lately, which the batch lists leave out."""

from dataclasses import dataclass

import pyarrow.compute as pc
import pyarrow.dataset as ds

from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.ingest.tables import Ingested, part_files
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.loading import check_spelling
from jobrec.pipeline.rules.variety import Reposts


@dataclass(frozen=True)
class Sent:
    pairs: Sparse  # Users x jobs, with the reposts of what was sent.
    expires: int | None  # When the real clock lets the first of them be listed again.


def read_sent(ingested: Ingested, id_maps: IdMaps, reposts: Reposts, timeline: Timeline, days: float) -> Sent:
    """A row dated after the lists' time counts too, as mail that is queued, unless --as-of goes back before it."""
    span, users, jobs = round(days * DAY), id_maps.ids["users"], id_maps.ids["items"]
    counts = pc.field("time") > timeline.as_of - span
    if timeline.clock == "fixed":
        counts &= pc.field("time") <= timeline.as_of
    table = ds.dataset(part_files(ingested["sent"], "rows")).to_table(filter=counts)
    check_spelling(table["user_id"], id_maps.unsampled_users, "The sent table's user_id")
    check_spelling(table["item_id"], jobs, "The sent table's item_id")
    user, job = users.rows(table["user_id"]), jobs.rows(table["item_id"])
    known = (user >= 0) & (job >= 0)
    pairs = reposts.widened(from_pairs(user[known], job[known], (len(users), len(jobs))))
    lapses = timeline.clock == "real" and known.any()
    return Sent(pairs, int(table["time"].to_numpy()[known].min()) + span if lapses else None)
