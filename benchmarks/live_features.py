"""What each kind of feature adds to live lists: nDCG@10 with all of them, and after training without each kind."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.results import line
from jobrec.models.live.features import KINDS, Described, features_of
from jobrec.models.live.ranker import LiveRanker
from jobrec.models.live.replay import Replay
from jobrec.models.live.training import fit_stages, labelled, periods_of, sampled
from jobrec.pipeline.settings.models import LiveSettings
from jobrec.tasks import run
from jobrec.tasks.selection import pipeline
from jobrec.tasks.steps.artifacts import Artifacts

PARTS, COUNT = 3, 10


def cross_validated(requests, features, left_out):
    """Each request's gain. The requests are cut into spans of time, and each is scored by a ranker of the others."""
    settings, kept = LiveSettings(), np.array([feature.kind != left_out for feature in features], np.float32)
    requests = [request and (Described(features, request[0].values * kept), request[1]) for request in requests]
    gains, random = np.zeros(len(requests)), np.random.default_rng(0)
    examples = {n: sampled(*request, n, settings.negatives, random) for n, request in enumerate(requests) if request}
    for part in np.array_split(np.arange(len(requests)), PARTS):
        others = [own for n, own in examples.items() if not part[0] <= n <= part[-1]]
        ranker = LiveRanker(fit_stages(others, features, settings, 0, 1), features)
        for n in filter(examples.__contains__, part):
            described, hits = requests[n]
            rank = np.argsort(-ranker.scores(described), kind="stable").tolist().index(hits.argmax())
            gains[n] = (rank < COUNT) / np.log2(rank + 2)
    return gains


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.live_features", description=__doc__, allow_abbrev=False)
    parser.add_argument("data", help="a folder of exports")
    parser.add_argument("--requests", type=int, default=2500)
    asked, settings = parser.parse_args(), {"push.enabled": False, "ranker.enabled": False, "live.requests": 1}
    with tempfile.TemporaryDirectory() as out:
        run(asked.data, out, settings=settings)
        artifacts = Artifacts(pipeline(asked.data, out, None, settings).graph["LiveRanker"].context(Path(out)))
        replay = Replay(artifacts.dataset, artifacts.timeline, artifacts.rules)
        periods = periods_of(replay, artifacts.learned, asked.requests, np.random.default_rng(0))
        requests = [request for choices in periods for request in labelled(replay, choices)]
    features = features_of(replay.board)
    full = cross_validated(requests, features, None)
    print(f"{len(requests):,} requests; {np.mean([own is not None for own in requests]):.0%} in the shortlist")
    print(line("features", "nDCG@10", "change ± standard error"), "|---" * 3 + "|", sep="\n")
    print(line("all", f"{full.mean():.3f}", ""))
    for kind in (kind for kind in KINDS if any(feature.kind == kind for feature in features)):
        change = cross_validated(requests, features, kind) - full
        error = change.std() / np.sqrt(len(change))
        print(line(f"without {kind}", f"{full.mean() + change.mean():.3f}", f"{change.mean():+.3f} ± {error:.3f}"))


if __name__ == "__main__":
    main()
