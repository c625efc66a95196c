"""What a request must pass before it reaches a route: the token, the checks against other sites, and the body limit."""

import hmac
import ipaddress
import re
from collections.abc import Container

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 16 << 20
_TOO_LARGE = f"The body is over the limit of {MAX_BODY >> 20} MiB. Send fewer rows at a time."
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d*)?")


class Guard:
    """ASGI middleware. With a token, every path but the `public` ones needs it."""

    def __init__(self, app: ASGIApp, token: str | None, public: Container[str]) -> None:
        self.app, self.token, self.public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"detail": detail}, status, headers)(scope, receive, send)
        else:
            await self.app(scope, _limited(receive), send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # Against DNS rebinding. With a token, a proxy may pass on any name: the other site does not have the token.
        if self.token is None and not _is_local(host):
            return 403, "Without a token, the Host header must be localhost or a loopback address."
        is_same_origin = origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
        if not is_same_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return 403, "Requests from another site's page are refused."
        if self.token is not None and scope["path"] not in self.public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(given.strip().encode(), self.token.encode()) and scheme.lower() == "bearer"):
                return 401, "Send the service's token in the header `Authorization: Bearer TOKEN`."
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, _TOO_LARGE
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return 415, "Send JSON, with the header `Content-Type: application/json`."
        return None


def _is_local(host: str) -> bool:
    if not (match := _HOST.fullmatch(host)):
        return False
    try:
        return match[2] == "localhost" or ipaddress.ip_address(match[1] or match[2]).is_loopback
    except ValueError:
        return False


def _limited(receive: Receive) -> Receive:
    """A chunked body does not say its length beforehand."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counting
