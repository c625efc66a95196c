"""The parts of Predict and Export that follow from the sent table."""

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.digests import without_pairs
from jobrec.models.ranking.pipeline import Models
from jobrec.pipeline.rules.sent import read_sent
from jobrec.tasks.steps.artifacts import Artifacts

SENT_TO = "sent_to.npy"  # The queries that have a job held back.


def without_sent(artifacts: Artifacts, fold: RetrievedFold, models: Models) -> RetrievedFold:
    """Also records whose jobs were held back, and when the first job is due again."""
    context, days = artifacts.context, artifacts.settings.jobs.sent_days
    if fold.pool.direction != "jobs" or "sent" not in (ingested := context.ingested()) or not days:
        return fold
    sent = read_sent(ingested, artifacts.id_maps, artifacts.rules.reposts, artifacts.timeline.at(context.now), days)
    context.expire_at(sent.expires)
    pairs = fold.pool.select_columns(sent.pairs[fold.eval_set.queries])
    np.save(context.folder / SENT_TO, np.flatnonzero(np.diff(pairs.indptr)))
    return without_pairs(fold, pairs, models, context.threads)


def used_up(artifacts: Artifacts, lists: TopK) -> int:
    """How many of the lists of jobs are empty because all their jobs were sent. That is no fault of the run."""
    path = artifacts.context.upstream["Predict"] / SENT_TO
    return int((lists.best[np.load(path), 0] < 0).sum()) if path.exists() else 0
