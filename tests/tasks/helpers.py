import subprocess
import sys
from pathlib import Path

import pandas as pd

BIN = Path(sys.executable).parent


def command(*arguments):
    return subprocess.run([BIN / "jobrec", *map(str, arguments)], capture_output=True, text=True, timeout=300)


def read(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


def lists(out):
    return {name: (out / name).read_bytes() for name in ("recommendations.csv", "candidates.csv", "metrics.json")}
