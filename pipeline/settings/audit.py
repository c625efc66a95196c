"""Settings for the report's audit."""

from pydantic import Field

from jobrec.pipeline.settings.base import Section


class AuditSettings(Section):
    """Columns by which the [report](report.md#audit) breaks down quality and exposure. No model reads them."""

    users: list[str] = Field([], description='Columns of the users: `["gender", "age"]`.')
    items: list[str] = Field([], description="Columns of the postings.")
    min_group: int = Field(20, ge=5, description="No figure is given for fewer users or postings than this.")

    @property
    def is_wanted(self) -> bool:
        return bool(self.users or self.items)
