"""Settings for what may be recommended."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from jobrec.pipeline.names import EventName, SideName
from jobrec.pipeline.settings.base import Section, Text


class MatchSettings(Section):
    """A pair rule: a user's column and a posting's must be equal, or within a distance."""

    users: str | None = Field(
        None, description="The users' column. By default NAME; with `within_km`, the coordinates."
    )
    items: str | None = Field(None, description="The same for postings.")
    within: float | None = Field(None, ge=0, description="The largest difference between two numbers or levels.")
    within_km: float | None = Field(None, ge=0, description="The largest great-circle distance, in kilometres.")
    levels: list[Text] = Field([], description="The names of the levels in order, where the columns hold no numbers.")
    unknown: list[Text] = Field([], description="Values that count as missing, as an empty cell does.")
    missing: Literal["allow", "bar"] = Field("allow", description="`allow` or `bar` a pair that lacks either value.")
    learned: bool = Field(
        False, description="Whether a user with no value takes it from the jobs that they looked at most."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> "MatchSettings":
        if self.within_km is not None and (self.within is not None or self.levels):
            raise ValueError("within_km cannot be combined with within or levels")
        if self.levels and self.within is None:
            raise ValueError("levels needs within")
        return self


class BlockSettings(Section):
    """Block lists. Give the values, or the name of a file in DATA that has a column of them."""

    users: dict[str, list[Text] | str] = Field({}, description='Users to leave out, by column: `user_id = "gone.csv"`.')
    items: dict[str, list[Text] | str] = Field(
        {}, description='Postings to leave out, by column: `company = ["Acme"]`.'
    )
    pairs: list[tuple[Text, Text]] = Field([], description="Pairs of a user id and a job id, added to `blocked.csv`.")

    def files(self, data: Path) -> list[Path]:
        return [data / name for name in (*self.users.values(), *self.items.values()) if isinstance(name, str)]


class VarietySettings(Section):
    """Variety within a list of jobs. A limit gives way only when no other eligible job is found."""

    per_employer: int = Field(
        3, ge=1, le=10, description="Most jobs of one employer in any ten in a row; 10 is no limit."
    )
    employer: str | None = Field(None, description="The postings' employer column. By default it is found by name.")
    per_ten: dict[str, Annotated[int, Field(ge=1, le=10)]] = Field(
        {}, description="The same limit for other columns: `category = 5`."
    )
    merge_reposts: bool = Field(True, description="Whether postings with one title, employer and place are one job.")


class RuleSettings(Section):
    """What may be recommended, in every model and in evaluation. A posting past its `closes_at` never is."""

    exclude: list[EventName] = Field(
        ["apply", "delete"],
        description="A pair with one of these events is never listed. Add `click` so that seen jobs do not come back.",
    )
    max_age_days: float | None = Field(None, gt=0, description="An older posting counts as closed.")
    match: dict[str, MatchSettings] = Field({})
    block: BlockSettings = BlockSettings()
    variety: VarietySettings = VarietySettings()

    def columns(self, side: SideName) -> set[str]:
        """The columns of a table that these settings name, as they spell them."""
        named = {*getattr(self.block, side), *(getattr(rule, side) or name for name, rule in self.match.items())}
        limited = {*self.variety.per_ten, *filter(None, [self.variety.employer])}
        return named | limited if side == "items" else named
