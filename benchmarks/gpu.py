"""FM training and dense top-100 on a GPU beside the CPU. Needs neither Luigi nor Dask, nor the peers."""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks.results import line, once
from jobrec.models.engine import torch_search
from jobrec.models.engine.gpu import choose_device
from jobrec.models.engine.scorer import DotScorer, cpu_top_k
from jobrec.models.recommenders import priors
from jobrec.models.recommenders.base import Training
from jobrec.models.recommenders.fm.training import Trainer
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.settings.models import FMSettings
from tests.folds import fold_of_clicks

ROWS, EVENTS, TARGETS, POOL = 1_350_000, 8_000_000, 150_000, 330_000  # At scale 1.
TRADES, WORDS_PER_TRADE, WORDS_PER_ROW = 50, 100, 12
NOW = 84 * DAY


def random_fold(size: int, events: int) -> Fold:
    """Row r of either side has words of the trade r % TRADES, and users click jobs of their own trade."""
    random, rows = np.random.default_rng(0), np.arange(size, dtype=np.int32)
    user = random.integers(size, size=events, dtype=np.int32)
    job = random.integers(size // TRADES, size=events, dtype=np.int32) * TRADES + user % TRADES
    time, owner = np.sort(random.integers(NOW, size=events)), rows.repeat(WORDS_PER_ROW)
    words = owner % TRADES * WORDS_PER_TRADE + random.integers(WORDS_PER_TRADE, size=len(owner))
    tokens = from_pairs(owner, words, (size, TRADES * WORDS_PER_TRADE)).sign()
    return fold_of_clicks(user, job, time, tokens, tokens, np.zeros(size), NOW)


def training(scale: float, name: str) -> str:
    fold = random_fold(round(ROWS * scale), round(EVENTS * scale))
    tables, closes = {"jobs": priors.fit(fold, "jobs")}, np.full(len(fold.jobs), np.nan)

    def fit(on: str) -> float:
        return Trainer(fold, Training(FMSettings(max_epochs=1, device=on), 0, tables, closes)).fit()["curve"][0][
            "held_out"
        ]

    (on_cpu, expected), (on_device, loss) = (once(partial(fit, on)) for on in ("cpu", name))
    np.testing.assert_allclose(loss, expected, rtol=0.01)
    return _line(f"FM, an epoch of {len(fold.ratings):,} events", on_cpu, on_device, f"loss {loss:.4f}, {expected:.4f}")


def searching(scale: float, name: str, threads: int) -> str:
    sizes = round(TARGETS * scale), round(POOL * scale)
    scorer = DotScorer.dot(*(np.random.default_rng(size).standard_normal((size, 32), np.float32) for size in sizes))
    searches = cpu_top_k, partial(torch_search.top, torch.device(name))
    (on_cpu, expected), (on_device, found) = (
        once(partial(top, scorer, 100, PairFilter.nothing(*sizes), threads)) for top in searches
    )
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    return _line(f"dense top-100, {sizes[0]:,} x {sizes[1]:,}", on_cpu, on_device, "same scores")


def _line(work: str, on_cpu: float, on_device: float, check: str) -> str:
    return line(work, f"{on_cpu:.3g} s", f"{on_device:.3g} s", f"{on_cpu / on_device:.1f}x", check)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="1 is the size of the 2016 challenge")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs the GPU's code on the CPU")
    parser.add_argument("--threads", type=int, default=2, help="of the CPU's search; training takes one")
    asked = parser.parse_args()
    try:
        torch.ones(1, device=choose_device(asked.device))  # Starts CUDA, outside the timings.
    except InputError:
        parser.error("PyTorch finds no CUDA device")
    torch.set_num_threads(1)
    name = torch.cuda.get_device_name() if asked.device == "cuda" else "PyTorch on the CPU"
    print(line("work", "CPU", name, "ratio", "check"), "|---" * 5 + "|", sep="\n")
    print(training(asked.scale, asked.device), searching(asked.scale, asked.device, asked.threads), sep="\n")


if __name__ == "__main__":
    main()
