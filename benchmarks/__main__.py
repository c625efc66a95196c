"""jobrec beside its peers, on the same data and threads, as a Markdown table. The peers are in the `bench` extra."""

import argparse
import os
from importlib import import_module
from pathlib import Path

# Each row's module, and the scale of generated data at which its target is set.
ROWS = {"knn": 1.2, "fm_ranking": 0.1, "fm_classifier": 0.1, "dense": 1.0, "end_to_end": 0.1, "update": 0.1}
ROWS["database"] = 1.0
PINNED_KERNELS = ("OPENBLAS_CORETYPE", "MKL_ENABLE_INSTRUCTIONS", "MKL_CBWR", "ATEN_CPU_CAPABILITY")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--scale", type=float, help="of generated data; by default each row's own")
    source.add_argument("--data", type=Path, metavar="FOLDER", help="a plain export, in place of generated data")
    parser.add_argument("--threads", type=int, default=2)
    asked = parser.parse_args()
    if unknown := set(asked.rows) - set(ROWS):
        parser.error(f"no row is called {min(unknown)}")

    # A BLAS reads these as it loads, so nothing numeric is imported before here.
    for name in PINNED_KERNELS:
        os.environ.pop(name, None)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(asked.threads)
    from benchmarks.exports import Export
    from benchmarks.results import HEADER

    print(HEADER, flush=True)
    for name in asked.rows or ROWS:
        export = Export(asked.data) if asked.data else Export.generated(asked.scale or ROWS[name])
        for row in import_module(f"benchmarks.{name}").rows(export, asked.threads):
            print(row, flush=True)


if __name__ == "__main__":
    main()
