"""What all settings have in common."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

# TOML users write the id 7, the level 3 and the flag true without quotes.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]


class Section(BaseModel):
    """A TOML table. Each description becomes an entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
