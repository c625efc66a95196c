"""Settings for a database or a bucket. They say where data is, so they are in no key, run.json or saved model."""

from pydantic import Field, model_validator

from jobrec.pipeline.settings.base import Section
from jobrec.pipeline.settings.inputs import DataSettings


class SqlSettings(Section):
    """The queries that read a [database](database.md). A table with no query comes from its file in DATA."""

    url: str | None = Field(
        None, description="`postgresql://user@host/db`, `sqlite:///board.db`, or `${NAME}` for a variable that has one."
    )
    users: str | None = Field(None, description="Such as `select id as user_id, skills, city from seekers`.")
    items: str | None = Field(None, description="The query for the postings.")
    interactions: str | None = Field(None, description="The query for the whole log of events.")
    impressions: str | None = Field(None, description="The query for what was shown.")
    target_users: str | None = Field(None, description="The query for the users who get a list.")
    target_items: str | None = Field(None, description="The query for the jobs that get candidates.")
    blocked: str | None = Field(None, description="The query for the pairs that are never listed.")
    sent: str | None = Field(None, description="The query for what digests have sent.")

    @model_validator(mode="after")
    def _complete(self) -> "SqlSettings":
        if self.queries and not self.url:
            raise ValueError("the queries need data.sql.url")
        if self.url and not self.queries:
            raise ValueError("give a query for at least one table")
        return self

    @property
    def queries(self) -> dict[str, str]:
        return {name: query for name, query in self.model_dump(exclude={"url"}).items() if query}


class SourceSettings(DataSettings):
    __doc__ = DataSettings.__doc__

    sql: SqlSettings = Field(SqlSettings(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _from_parent(cls, value: object) -> object:
        return dict(value) if isinstance(value, DataSettings) else value


class PublishSettings(Section):
    """Where each release is [sent](database.md#publish-to-tables) once it is in the output folder."""

    sql: str | None = Field(
        None, description="A database's URL, or `${NAME}`. Fills `jobrec_recommendations` and `jobrec_candidates`."
    )
    url: str | None = Field(None, description="A folder's URL, such as `s3://bucket/lists`. Gets the whole release.")
