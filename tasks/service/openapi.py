"""What /openapi.json says of the routes. The routes read their own input, so none of this runs for a request."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from jobrec.tasks.service.guard import MAX_BODY

Spec = dict[str, Any]


class _Entry(BaseModel):
    rank: int = Field(description="From 1, counted from the top of the whole list.")
    score: float
    reason: str


class Job(_Entry):
    item_id: str


class SimilarJob(_Entry):
    item_id: str = Field(description="The posting that was asked about.")
    similar_item_id: str


class Candidate(_Entry):
    item_id: str
    user_id: str


class Jobs(BaseModel):
    items: list[Job]


class SimilarJobs(BaseModel):
    items: list[SimilarJob]


class Candidates(BaseModel):
    items: list[Candidate]


class Accepted(BaseModel):
    accepted: int = Field(description="The number of rows in the body.")


class RefusedRelease(BaseModel):
    release: str
    error: str


class JournalSizes(BaseModel):
    events: int
    rows: int = Field(description="Rows of users and postings, and closings.")
    skipped: int = Field(description="Writes that the served release cannot read.")


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="Degraded if a release is refused or writes are skipped.")
    release: str
    log_end: str
    now: str = Field(description="The time for which lists are made.")
    refused: RefusedRelease | None
    journal: JournalSizes


class Error(BaseModel):
    detail: str
    row: int | None = Field(None, description="The position of the bad row in the body, from 1.")


_ERRORS = {
    401: "The service has a token, and the request lacks it.",
    403: "The request came from another site, or has an unknown Host.",
    404: "The posting is unknown.",
    413: f"The body is over {MAX_BODY >> 20} MiB.",
    415: "The body is not declared as JSON.",
    422: "The input cannot be used. Nothing was changed.",
    503: "The journal cannot be written. Send the request again.",
    507: "The journal is full. Nothing was changed.",
}
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
_PAGING = [
    {"name": "count", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": 1000, "default": 10}},
    {
        "name": "offset",
        "in": "query",
        "description": "Entries to pass over. Offset and count add up to at most 1,000.",
        "schema": {"type": "integer", "minimum": 0, "maximum": 999, "default": 0},
    },
    {
        "name": "at",
        "in": "query",
        "description": "The time that the list is for, such as 2026-03-04T09:30:00Z. By default, now.",
        "schema": {"type": "string", "format": "date-time"},
    },
]
_WHERE = {
    "name": "filters",
    "in": "query",
    "description": "where.COLUMN=VALUE (repeat it for any of several), where.COLUMN.min and where.COLUMN.max, or "
    "where.COLUMN.near=LATITUDE,LONGITUDE with where.COLUMN.km.",
    "style": "form",
    "explode": True,
    "schema": {"type": "object", "propertyNames": {"pattern": r"^where\."}, "additionalProperties": {"type": "string"}},
}


def responses(model: type[BaseModel] | None, *errors: int) -> dict[int | str, Spec]:
    described: dict[int | str, Spec] = {200: {"model": model}} if model else {}
    return described | {code: {"model": Error, "description": _ERRORS[code]} for code in (401, 403, *errors)}


def listing(model: type[BaseModel], *errors: int, filters: bool = True) -> Spec:
    """The arguments of a route that returns a list."""
    parameters = [_ID, *_PAGING, *([_WHERE] if filters else [])]
    return {"responses": responses(model, *errors, 422), "openapi_extra": {"parameters": parameters}}


def posting(ids: list[str], example: Spec) -> Spec:
    """The arguments of a route that takes rows."""
    row = {
        "type": "object",
        "description": f"The export's columns, by its names or jobrec's. It needs {' and '.join(ids)}.",
        "properties": {name: {"type": ["string", "number"]} for name in ids},
    }
    content = {"application/json": {"schema": {"type": "array", "items": row}, "example": [example]}}
    extra = {"requestBody": {"required": True, "content": content}}
    return {"responses": responses(Accepted, 413, 415, 422, 503, 507), "openapi_extra": extra}


def deleting(*errors: int) -> Spec:
    """The arguments of a route that takes only an id."""
    return {"status_code": 204, "responses": responses(None, *errors, 422, 503), "openapi_extra": {"parameters": [_ID]}}


def with_token(schema: Spec) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
