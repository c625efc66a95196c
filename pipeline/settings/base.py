"""What all settings have in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A TOML table. Each description becomes an entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
