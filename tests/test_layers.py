import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("folder", "barred"),
    [("pipeline", "jobrec.models|jobrec.tasks|luigi"), ("models", "jobrec.tasks|luigi|dask|distributed")],
)
def test_imports_run_one_way(folder, barred):
    sources = {path: path.read_text() for path in (ROOT / folder).rglob("*.py")}
    assert sources
    assert [path for path, text in sources.items() if re.search(rf"^\s*(from|import) ({barred})\b", text, re.M)] == []
