"""Latency of a saved model: one user's jobs, and the candidates of 1,000 new postings, reasons included.

    python benchmarks/serving.py MODEL

The new postings are known ones under other ids, written out again from their tokens.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from jobrec.models import load
from jobrec.models.serving.catalogue import Catalogue

USERS, POSTINGS = 500, 1000


def timed(call: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def new_postings(catalogue: Catalogue, rows: np.ndarray) -> pd.DataFrame:
    features, vocabulary = catalogue.fold.jobs.side.take(rows), catalogue.vocabulary
    columns, numbers = {"item_id": [f"new-{n}" for n in range(len(rows))]}, iter(features.numbers.T)
    for field in vocabulary.fields["items"]:
        if field.kind == "number":
            columns[field.name] = next(numbers)
        elif field.kind == "coordinates":
            places = features.places.T if len(field.columns) == 2 else [[f"{a}, {b}" for a, b in features.places]]
            columns |= dict(zip(field.columns, places, strict=True))
        else:
            tokens = features.tokens_of(field.name)
            labels = vocabulary.terms.ids.take(features.term_of[tokens.indices]).to_numpy(zero_copy_only=False)
            cells = np.split(labels, tokens.indptr[1:-1])
            columns[field.name] = [field.separator.join(label.partition("=")[2] for label in cell) for cell in cells]
    return pd.DataFrame(columns)


def main(folder: str) -> None:
    started = time.perf_counter()
    model, random = load(folder), np.random.default_rng(0)
    catalogue = model.catalogue
    users, jobs = catalogue.fold.users, catalogue.fold.jobs
    print(f"{len(users):,} users, {len(jobs):,} jobs; loading and checking took {time.perf_counter() - started:.2f} s")
    allowed = np.flatnonzero(~catalogue.rules.users.blocked)
    active = allowed[users.events.sizes[allowed] > 0]
    first, *ids = users.ids.ids.take(random.choice(active, USERS + 1)).to_pylist()
    print(f"first call: {timed(lambda: model.jobs_for(first))[0]:.2f} s")
    wall, cpu = 1000 * np.array([timed(lambda user=user: model.jobs_for(user)) for user in ids]).T
    print(
        f"jobs for one user with a history, over {USERS}: median {np.median(wall):.1f} ms (CPU {np.median(cpu):.1f}),",
        f"95th percentile {np.percentile(wall, 95):.1f} ms (CPU {np.percentile(cpu, 95):.1f})",
    )
    postings = new_postings(catalogue, random.choice(len(jobs), POSTINGS))
    wall, cpu = timed(lambda: model.candidates_for(postings))
    print(f"candidates for {POSTINGS:,} new postings, first call: {wall:.2f} s (CPU {cpu:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
