"""Settings of the optional text model."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.base import Section


class TextSettings(Section):
    """[Embeddings](text.md#embeddings) of titles, skills and descriptions. They need the extra `text`."""

    model: str | None = Field(
        None, description="A sentence-transformers model: its name on the Hugging Face hub, or its folder."
    )
    columns: list[str] | None = Field(
        None, description="The columns to encode, of users and postings. By default, all text and lists of words."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="As `fm.device`.")

    def fingerprint(self) -> dict[str, Any]:
        """For a cache key: a folder's model may change while its name stays. Refuses a model that cannot be used."""
        if not self.model:
            return {}
        check_installed()
        folder = Path(self.model)
        if not folder.is_dir() and (folder.is_absolute() or self.model.startswith(".")):
            raise InputError(f"Setting text.model: {self.model}: no such folder.")
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {"text model": {str(path.resolve()): [path.stat().st_size, path.stat().st_mtime_ns] for path in files}}


def check_installed() -> None:
    if find_spec("sentence_transformers") is None:
        raise InputError("A text model needs the extra `text`. In jobrec's folder, run: pip install '.[text]'")
