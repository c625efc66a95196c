from pathlib import Path

from jobrec.pipeline.settings.reference import reference


def test_the_settings_page_matches_the_settings():
    assert (Path(__file__).parents[1] / "docs/settings.md").read_text() == reference()
