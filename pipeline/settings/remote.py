"""Settings for a database or a bucket. They say where data is, so they are in no key, run.json or saved model."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from jobrec.pipeline.settings.base import Section
from jobrec.pipeline.settings.inputs import DataSettings

Name = Annotated[str, Field(pattern=r"^[^\W_][\w -]*$")]  # It names a file.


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
    user_details: str | dict[Name, str] = Field(
        {}, description='Queries with several rows for each user, by name: `user_details.skills = "select ..."`.'
    )
    item_details: str | dict[Name, str] = Field({}, description="The same for postings.")

    @model_validator(mode="after")
    def _complete(self) -> "SqlSettings":
        if self.queries and not self.url:
            raise ValueError("the queries need data.sql.url")
        if self.url and not self.queries:
            raise ValueError("give a query for at least one table")
        return self

    @property
    def queries(self) -> dict[str, str]:
        """By the name of their copy: the table's, or one such as `user_details/skills`."""
        queries: dict[str, str] = {}
        for table, own in self.model_dump(exclude={"url"}).items():
            queries |= {f"{table}/{name}": own[name] for name in own} if isinstance(own, dict) else {table: own}
        return {name: query for name, query in queries.items() if query}


class SourceSettings(DataSettings):
    __doc__ = DataSettings.__doc__

    sql: SqlSettings = Field(SqlSettings(), exclude=True)

    def with_copies(self, copy_of: Callable[[str], Path]) -> DataSettings:
        """With each query's local copy as a file of its table."""
        files: dict[Any, list[str]] = defaultdict(list)
        for name in self.sql.queries:
            files[name.partition("/")[0]].append(str(copy_of(name)))
        return self.model_copy(update={"files": self.files | files})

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
