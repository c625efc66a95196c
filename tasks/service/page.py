"""The page for trying the lists out. Its routes only read: the browser keeps the clicks and sends them each time."""

import re
import uuid
from collections.abc import Callable, Coroutine, Iterable
from importlib.resources import files
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from jobrec.models.serving.live import LiveModel
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.kinds import is_label

# The page's own files hold no data, so they need no token: the page must load before it can ask for one.
FILES = {
    "/": ("page.html", "text/html"),
    "/static/page.css": ("page.css", "text/css"),
    "/static/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MAX_CLICKS = 50
_JOBS, _SIMILAR, _HISTORY, _USERS, _VALUES = 10, 5, 10, 20, 50
_SUMMARY_COLUMNS, _LONGEST_TEXT = 3, 200
_NEW_VISITOR = f"visitor-{uuid.uuid4()}"  # An id that no board has.

Text = Annotated[str, Field(min_length=1)]


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid")

    min: FiniteFloat | Text | None = None
    max: FiniteFloat | Text | None = None


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    where: dict[Text, Text | Range] = {}

    def conditions(self) -> dict[str, Any]:
        return dict(self.model_dump(exclude_none=True)["where"])


class JobsQuery(Query):
    user_id: Text | None = None  # None is a new visitor.
    clicks: list[Text] = Field([], max_length=MAX_CLICKS)  # Item ids, oldest first.


class SimilarQuery(Query):
    item_id: Text


class Column(BaseModel):
    name: str
    kind: str
    values: list[str]


class Choices(BaseModel):
    users: list[str]
    columns: list[Column]


class Job(BaseModel):
    item_id: str
    title: str
    age: float | None = None  # In seconds, by the model's clock, which on a historical log is not the browser's.
    summary: list[str] = []
    columns: list[tuple[str, str]] = []
    reason: str = ""


class HistoryEntry(BaseModel):
    job: Job
    event: str
    age: float | None  # None for a click on the page.


class Jobs(BaseModel):
    jobs: list[Job]


class JobsAndHistory(Jobs):
    history: list[HistoryEntry]


class _Route(APIRoute):
    """FastAPI's own answer to a bad body repeats it, and so fails on what JSON cannot hold, such as NaN."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None

        return handle


def router(get_live: Callable[[], LiveModel]) -> APIRouter:
    """The routes of the page. They are left out of the OpenAPI schema, since only the page is meant to call them.

    Args:
        get_live: Returns the current model. A request calls it once, so that one release gives the whole answer.

    Returns:
        A router with the `FILES`, and the data routes under `/try/`. These raise `InputError` for the app to answer.
    """
    routes = APIRouter(include_in_schema=False, route_class=_Route)
    for path, (name, media_type) in FILES.items():
        routes.add_api_route(path, _file(name, media_type))

    @routes.get("/try/choices")
    def choices() -> Choices:
        live = get_live()
        kinds = {name: kind for name, kind in live.columns.items() if kind not in ("id", "coordinates")}
        names = dict.fromkeys([*_telling_columns(kinds), *kinds])
        columns = [Column(name=name, kind=kinds[name], values=live.common_values(name, _VALUES)) for name in names]
        return Choices(users=list(live.recent_users(_USERS)), columns=columns)

    @routes.post("/try/jobs")
    def jobs(query: JobsQuery) -> JobsAndHistory:
        live, user = get_live(), query.user_id or _NEW_VISITOR
        # A new release may lack a posting that was opened before it.
        clicks = [(item_id, "click") for item_id in live.postings(query.clicks)["item_id"]]
        listed = live.jobs_for(user, _JOBS, where=query.conditions(), events=clicks)
        return JobsAndHistory(
            jobs=_listed(live, listed["item_id"], listed["reason"], query), history=_history(live, user, query.clicks)
        )

    @routes.post("/try/similar")
    def similar(query: SimilarQuery) -> Jobs:
        live = get_live()
        listed = live.similar_to(query.item_id, _SIMILAR, where=query.conditions())
        return Jobs(jobs=_listed(live, listed["similar_item_id"], listed["reason"], query))

    return routes


def _file(name: str, media_type: str) -> Callable[[], Response]:
    content = (files("jobrec.tasks.service") / "static" / name).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=_HEADERS)


def _listed(live: LiveModel, ids: Iterable[str], reasons: Iterable[str], query: Query) -> list[Job]:
    jobs = _describe(live, list(ids), query.where)
    return [job.model_copy(update={"reason": reason}) for job, reason in zip(jobs, reasons, strict=True)]


def _history(live: LiveModel, user: str, clicks: list[str]) -> list[HistoryEntry]:
    """The page's clicks and then the user's real events, newest first."""
    past, now = live.history(user, _HISTORY), live.now
    entries: list[tuple[str, str, float | None]] = [(item_id, "click", None) for item_id in reversed(clicks)]
    entries += zip(past["item_id"], past["event"], (_age(now, time) for time in past["time"]), strict=True)
    jobs = _describe(live, [item_id for item_id, _, _ in entries])
    return [HistoryEntry(job=job, event=event, age=age) for job, (_, event, age) in zip(jobs, entries, strict=True)]


def _describe(live: LiveModel, ids: list[str], filtered: Iterable[str] = ()) -> list[Job]:
    """The postings as the page shows them. The summary adds the `filtered` columns, to show why each one matches."""
    kinds, now, jobs = live.columns, live.now, {}
    telling = _telling_columns(kinds)
    for row in live.postings(ids).to_dict("records"):
        item_id, title, created_at = row.pop("item_id"), row.pop("title"), row.pop("created_at")
        columns = {name: _cell(value, kinds.get(name)) for name, value in row.items() if not pd.isna(value)}
        summary = [columns[name] for name in telling if name in columns]
        summary += [f"{name} {columns[name]}" for name in filtered if name in columns and name not in telling]
        age, cells = _age(now, created_at), list(columns.items())
        jobs[item_id] = Job(item_id=item_id, title=_clipped(title), age=age, summary=summary, columns=cells)
    # An event may name a posting that the model has no row for.
    return [jobs.get(item_id) or Job(item_id=item_id, title=_clipped(f"job {item_id}")) for item_id in ids]


def _telling_columns(kinds: dict[str, str]) -> list[str]:
    """The employer and the place, or the first categories and lists if no column is named like those."""
    labels = sorted(filter(is_label, kinds), key=lambda name: not re.search("company|employer", name))
    return (labels or [name for name, kind in kinds.items() if kind in ("category", "list")])[:_SUMMARY_COLUMNS]


def _age(now: pd.Timestamp, time: pd.Timestamp) -> float | None:
    return None if pd.isna(time) else float((now - time).total_seconds())


def _cell(text: str, kind: str | None) -> str:
    return _clipped(re.sub(r"[|;,\n] *", ", ", text) if kind == "list" else text)


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
