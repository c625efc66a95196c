"""The Prometheus figures. Requests are labelled by their route's pattern, so that no label holds an id."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobrec.tasks.service.state import Service

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self.service, self.registry = service, CollectorRegistry()
        self.requests = Counter(
            "jobrec_requests", "Requests answered.", ["method", "route", "status"], registry=self.registry
        )
        self.seconds = Histogram(
            "jobrec_request_seconds", "Time to answer.", ["method", "route"], buckets=_SECONDS, registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        service, replica = self.service, self.service.replica
        for name, meaning, value in (
            ("log_end_timestamp_seconds", "The end of the served release's log.", replica.catalogue.fold.cutoff),
            ("release_refused", "1 while the published release is refused.", service.refused is not None),
            ("journal_events", "Events in the journal.", service.journal.events),
            ("journal_rows", "Rows of users and postings, and closings, in the journal.", service.journal.changes),
            ("journal_skipped", "Writes in the journal that the served release cannot read.", replica.skipped),
        ):
            yield GaugeMetricFamily(f"jobrec_{name}", meaning, value)
        for name, meaning, value in (
            ("release_switches", "Switches to a new release.", service.switches),
            ("release_refusals", "Releases that were refused.", service.refusals),
            ("expired_events", "Events dropped at the journal's limits, before a release had them.", service.expired),
        ):
            yield CounterMetricFamily(f"jobrec_{name}", meaning, value)


class Measuring:
    """ASGI middleware that counts and times the requests."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            # A client chooses the method and the path freely, so only known ones become labels.
            method = scope["method"] if scope["method"] in ("GET", "POST", "DELETE") else "other"
            route = getattr(scope.get("route"), "path_format", "other")
            self.metrics.requests.labels(method, route, status).inc()
            self.metrics.seconds.labels(method, route).observe(time.perf_counter() - started)
