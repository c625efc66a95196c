"""Training time to each peer's best AUC at telling positive events from deletes, on the thesis's one-hot table."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import xlearn
from scipy.special import ndtr
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from benchmarks import results
from benchmarks.exports import Export
from benchmarks.results import Reached, noted, once, race, timed, until_no_gain
from jobrec.models.thesis.classifier import Classifier
from jobrec.models.thesis.table import labelled
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.names import Event
from jobrec.pipeline.settings.models import ClassifierSettings

FACTORS, MOST_ROWS = 16, 1_200_000
# A peer that creeps along its plateau would flatter the ratio, so the goal is this much below its best.
NEAR_BEST = 0.002
XLEARN_EPOCHS, OWN_EPOCHS, GIBBS_ROUNDS = (1, 2, 3, 4, 6, 9, 14), 20, 40
# Both tools that follow gradients get as many settings to choose from, in hindsight.
XLEARN_GRID = [{"lr": rate, "lambda": l2, "init": 0.1} for rate, l2 in ((0.05, 0.002), (0.1, 0.01), (0.2, 0.02))]
OWN_GRID = [
    {"learning_rate": rate, "l2": l2, "initial_deviation": 0.03}
    for rate, l2 in ((0.1, 0.02), (0.2, 0.04), (0.3, 0.005))
]


class Case:
    def __init__(self, export: Export, threads: int) -> None:
        log, self.threads = _with_deletes(export.artifacts.dataset), threads
        settings = ClassifierSettings(max_rows=MOST_ROWS, targets_only=False)
        self.table = labelled(log, settings, threads)
        self.train, self.test = self.table.splits(settings.test_share, settings.seed)["random"]

    def auc(self, scores: np.ndarray) -> float:
        return roc_auc_score(self.table.labels[self.test], scores)


def rows(export: Export, threads: int) -> Iterator[str]:
    case = Case(export, threads)
    ours = [point for tried in OWN_GRID for point in until_no_gain("jobrec", _jobrec(case, tried), patience=3)]
    for name, theirs in (("xLearn", _xlearn(case)), ("myFM", _myfm(case))):
        goal = max(point.score for point in theirs) - NEAR_BEST
        yield race("FM classifier, to AUC", f"{export.name}: {len(case.train):,} rows", ours, name, theirs, goal, 2)


def _with_deletes(log: Dataset) -> Dataset:
    """In a log with no deletes, a third of the events swap their jobs at random and count as deletes."""
    events, random = log.by_user, np.random.default_rng(0)
    if (events.kind == Event.delete).any():
        return log
    swapped, kind, other = random.random(len(events.kind)) < 1 / 3, events.kind.copy(), events.other.copy()
    kind[swapped], other[swapped] = Event.delete, random.permutation(other[swapped])
    return replace(log, by_user=replace(events, kind=kind, other=other))


def _jobrec(case: Case, tried: dict[str, float]) -> Iterator[Reached]:
    torch.set_num_threads(1)  # As in the pipeline.
    x, spent = case.table.x, 0.0
    settings = ClassifierSettings(**{"factors": FACTORS, "optimizer": "adagrad"} | tried)
    model = Classifier(x.shape[1], settings, torch.device("cpu"))
    epochs = model.epochs(x[case.train], case.table.labels[case.train])
    for epoch in range(1, OWN_EPOCHS + 1):
        spent += once(partial(next, epochs))[0]
        yield Reached(spent, case.auc(model.probabilities(x[case.test])), f"{_words(tried)}, epoch {epoch}")


def _xlearn(case: Case) -> list[Reached]:
    """It reads and writes files. That time does not count: an epoch costs what each one adds to a fit."""
    os.environ.setdefault("USER", "bench")  # It names its log after this, and aborts without it.
    with tempfile.TemporaryDirectory() as scratch:
        train, test, model, scores = (str(Path(scratch, name)) for name in ("train", "test", "model", "scores"))
        for path, part in ((train, case.train), (test, case.test)):
            dump_svmlight_file(case.table.x[part], case.table.labels[part], path)

        def fit(tried: dict[str, float], epochs: int) -> xlearn.XLearn:
            fm, fixed = xlearn.create_fm(), {"task": "binary", "k": FACTORS, "log": str(Path(scratch, "log"))}
            fm.setTrain(train)
            fm.setTest(test)
            fm.disableEarlyStop()
            fm.disableNorm()  # It learns these tables several times sooner without.
            with _silenced():
                fm.fit(fixed | tried | {"epoch": epochs, "nthread": case.threads}, model)
            return fm

        def trace(tried: dict[str, float]) -> Iterator[Reached]:
            for epochs in XLEARN_EPOCHS:
                fm = fit(tried, epochs)
                with _silenced():
                    fm.predict(model, scores)
                yield Reached(epochs * per_epoch, case.auc(np.loadtxt(scores)), f"{_words(tried)}, epoch {epochs}")

        fit(XLEARN_GRID[0], 1)  # Parses the text, and keeps it for later fits.
        short, long = (timed(partial(fit, XLEARN_GRID[0], epochs))[0] for epochs in (1, 11))
        per_epoch = (long - short) / 10
        return [point for tried in XLEARN_GRID for point in until_no_gain("xLearn", trace(tried), patience=1)]


def _myfm(case: Case) -> list[Reached]:
    """Gibbs sampling, with blocks that spare it repeated users and jobs. The later half of the rounds is averaged."""
    # myFM imports, and never uses, two names from a module that setuptools has dropped.
    sys.modules.setdefault("pkg_resources", SimpleNamespace(DistributionNotFound=None, get_distribution=None))
    import myfm

    table, blocks = case.table, ([], [])
    of_users = table.profiles["user"][table.users]
    for side in (of_users, table.x - of_users):
        side = side[:, np.unique(side.indices)].sorted_indices()
        _, first, places = np.unique(side.indices[side.indptr[1:] - 1], return_index=True, return_inverse=True)  # Ids.
        for own, part in zip(blocks, (case.train, case.test), strict=True):
            own.append(myfm.RelationBlock(places[part], side[first].astype(np.float64)))
    groups = [size for block in blocks[0] for size in (block.feature_size - block.block_size, block.block_size) if size]
    points, samples, nothing = [], [], table.x[case.test][:, :0].astype(np.float64)

    def look(number: int, sample, *_) -> tuple[bool, None]:
        nonlocal since, spent
        spent += results.clock() - since
        samples.append(ndtr(sample.predict_score(nothing, blocks[1])))
        points.append(Reached(spent, case.auc(sum(samples[number // 2 :])), f"round {number + 1}"))
        since = results.clock()
        return False, None

    since, spent, fm = results.clock(), 0.0, myfm.MyFMClassifier(FACTORS)
    with contextlib.redirect_stderr(io.StringIO()):
        labels = table.labels[case.train]
        fm.fit(None, labels, blocks[0], n_iter=GIBBS_ROUNDS, n_kept_samples=1, group_shapes=groups, callback=look)
    for point in points[4::5]:
        noted("myFM", point)
    return points


def _words(tried: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in tried.items() if not name.startswith("init"))


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """xLearn prints from C++, which would land in the table."""
    saved = os.dup(sys.stdout.fileno())
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), sys.stdout.fileno())
        try:
            yield
        finally:
            os.dup2(saved, sys.stdout.fileno())
            os.close(saved)
