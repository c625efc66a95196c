"""The routes."""

import logging
import sqlite3
from collections.abc import Callable
from importlib import metadata
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from jobrec.models.serving.arguments import read_id
from jobrec.pipeline.errors import InputError, UnknownIdError
from jobrec.pipeline.messages import utc
from jobrec.tasks.service import openapi, page
from jobrec.tasks.service.body import RowError
from jobrec.tasks.service.guard import Guard
from jobrec.tasks.service.metrics import Measuring, Metrics
from jobrec.tasks.service.query import list_arguments
from jobrec.tasks.service.state import JournalFullError, Service

log = logging.getLogger("jobrec.serve")
# Lists hold the GIL most of the time. A second thread only keeps one slow list from stalling the others.
_READERS = 2


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # Starlette's own `path` stops at a line break.


register_url_convertor("any", _AnyText())


def create_app(service: Service, token: str | None = None) -> FastAPI:
    """The ASGI application.

    Args:
        service: Answers the requests. The caller keeps it fresh, and closes it.
        token: What clients must send as a bearer token. Without one, only a loopback Host is accepted.

    Returns:
        The app, for a server that sends no lifespan events.
    """
    app = FastAPI(
        title="jobrec",
        summary="Live lists of jobs and candidates.",
        version=metadata.version("jobrec"),
        docs_url=None,  # These two pages would load scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    metrics = Metrics(service)
    _add_lists(app, service)
    _add_writes(app, service)
    _add_status(app, service, metrics)
    app.include_router(page.router(lambda: service.live))
    for kind in (InputError, JournalFullError, sqlite3.Error, ClientDisconnect):
        app.add_exception_handler(kind, _error)
    app.add_middleware(Guard, token=token, public=page.FILES)
    app.add_middleware(Measuring, metrics=metrics)
    if token is not None:
        schema = app.openapi()  # FastAPI keeps this object.
        openapi.with_token(schema)
    return app


def _add_lists(app: FastAPI, service: Service) -> None:
    readers = CapacityLimiter(_READERS)

    async def listed(request: Request, call: str, columns: list[str]) -> Response:
        def answer() -> Response:
            live = service.live
            filterable = None if call == "candidates_for" else live.columns
            arguments = list_arguments(request.query_params.multi_items(), filterable)
            found, names = getattr(live, call)(_id(request), **arguments), [*columns, "rank", "score", "reason"]
            rows = zip(*(list(found[name]) for name in names), strict=True)
            items = [dict(zip(names, row, strict=True)) for row in rows]
            return JSONResponse({"items": items}, headers={"Cache-Control": "no-store"})

        # Calls to the model take turns anyway, and handing one this short to a thread would double its time.
        return answer() if call == "jobs_columns" else await to_thread.run_sync(answer, limiter=readers)

    @app.get("/users/{id:any}/jobs", **openapi.listing(openapi.Jobs))
    async def jobs_for(request: Request) -> Response:
        """Jobs for a user. An unknown id is a new visitor."""
        return await listed(request, "jobs_columns", ["item_id"])

    @app.get("/jobs/{id:any}/similar", **openapi.listing(openapi.SimilarJobs, 404))
    async def similar_to(request: Request) -> Response:
        """Open jobs that resemble a posting."""
        return await listed(request, "similar_to", ["item_id", "similar_item_id"])

    @app.get("/jobs/{id:any}/candidates", **openapi.listing(openapi.Candidates, 404, filters=False))
    async def candidates_for(request: Request) -> Response:
        """Users for a posting."""
        return await listed(request, "candidates_for", ["item_id", "user_id"])


def _add_writes(app: FastAPI, service: Service) -> None:
    writers = CapacityLimiter(1)  # So that waiting writes hold no thread.

    async def stored(request: Request, write: Callable[..., int], *arguments: Any) -> Response:
        rows = await to_thread.run_sync(write, await request.body(), *arguments, limiter=writers)
        return JSONResponse({"accepted": rows})

    @app.post("/users", **openapi.posting(["user_id"], {"user_id": "ann", "city": "Denver"}))
    async def add_users(request: Request) -> Response:
        """Add users, or change the given columns of known ones."""
        return await stored(request, service.add_rows, "users")

    @app.post("/jobs", **openapi.posting(["item_id"], {"item_id": "J-1", "title": "Nurse", "city": "Denver"}))
    async def add_postings(request: Request) -> Response:
        """Add postings, or change the given columns of known ones."""
        return await stored(request, service.add_rows, "items")

    event = {"user_id": "ann", "item_id": "J-1", "interaction_type": "click"}

    @app.post("/events", **openapi.posting(["user_id", "item_id"], event))
    async def add_events(request: Request) -> Response:
        """Add events. One with no time happened now, and a repeated one counts once."""
        return await stored(request, service.add_events)

    @app.delete("/jobs/{id:any}", **openapi.deleting(404))
    async def close_posting(request: Request) -> Response:
        """Close a posting."""
        await to_thread.run_sync(service.close_posting, _id(request), limiter=writers)
        return Response(status_code=204)

    @app.delete("/users/{id:any}", **openapi.deleting())
    async def forget_user(request: Request) -> Response:
        """Erase a user's profile and events from the lists and the journal."""
        await to_thread.run_sync(service.forget_user, _id(request), limiter=writers)
        return Response(status_code=204)


def _add_status(app: FastAPI, service: Service, metrics: Metrics) -> None:
    @app.get("/health", responses=openapi.responses(None))
    def health() -> openapi.Health:
        """Answers once lists can be served."""
        replica, refused, journal = service.replica, service.refused, service.journal
        return openapi.Health(
            status="degraded" if refused or replica.skipped else "ok",
            release=replica.release.name,
            log_end=utc(replica.catalogue.fold.cutoff),
            now=utc(replica.now()),
            refused=openapi.RefusedRelease(release=refused[0].name, error=refused[1]) if refused else None,
            journal=openapi.JournalSizes(events=journal.events, rows=journal.changes, skipped=replica.skipped),
        )

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse, responses=openapi.responses(None))
    def figures() -> Response:
        """Figures for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _id(request: Request) -> str:
    return read_id(request.path_params["id"])


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, sqlite3.Error):
        log.error("The journal cannot be written: %s.", error)
        return JSONResponse({"detail": f"The journal cannot be written: {error}. Send the request again."}, 503)
    if isinstance(error, RowError):
        return JSONResponse({"detail": str(error), "row": error.position + 1}, 422)
    status = 507 if isinstance(error, JournalFullError) else 404 if isinstance(error, UnknownIdError) else 422
    return JSONResponse({"detail": str(error)}, status)
