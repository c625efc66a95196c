"""Runs the service: the socket, uvicorn, and the thread that watches for releases."""

import gc
import ipaddress
import logging
import os
import re
import socket
import threading
from contextlib import closing
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import quoted
from jobrec.tasks.service.app import create_app
from jobrec.tasks.service.state import Service

log = logging.getLogger("jobrec.serve")
TOKEN = "JOBREC_TOKEN"
_POLL_SECONDS, _RETRY_SECONDS = 0.5, 60


def serve(out: Path, host: str, port: int) -> None:
    """Answer requests until the process gets SIGINT or SIGTERM.

    Args:
        out: A run's output folder.
        host: The address to listen on. Any but a loopback address needs a token in JOBREC_TOKEN.
        port: The port, or 0 for any free one.

    Raises:
        InputError: The address, the token, the folder or its journal cannot be used.
    """
    token = os.environ.get(TOKEN) or None
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise InputError(f"{TOKEN} must be ASCII with no spaces, since clients send it in a header.")
    with listen(host, port, token) as listener, closing(Service(out)) as service:
        server, stop = http_server(service, token), threading.Event()
        threading.Thread(target=_watch, args=(service, stop), name="releases", daemon=True).start()
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        log.info("Serving the release %s at http://%s:%d", service.replica.release.name, name, port)
        gc.freeze()  # A full collection would otherwise walk every library's objects, in the middle of a request.
        try:
            with threadpool_limits(1, user_api="blas"):  # Its threads would spin between a list's small products.
                server.run([listener])
        finally:
            stop.set()


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bound before the model is loaded, so that a taken port is reported at once and early requests wait."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"--host {host} lets other machines in, so it needs a token. Set {TOKEN} to a secret.")
        listener = socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"--host {quoted(host)} is not an address or a known name.") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(service: Service, token: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(service, token),
        http="h11",  # It limits the size of headers.
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,  # Paths hold ids.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)


def _watch(service: Service, stop: threading.Event) -> None:
    while not stop.wait(_POLL_SECONDS):
        try:
            service.refresh()
            service.replica.live.model.endpoint("push")  # Built once, so that no request for candidates waits for it.
        except Exception:  # Such as a full disk. The lists go on, and so must this thread.
            if not stop.is_set():  # Otherwise the journal was closed under it.
                log.exception("The release could not be refreshed. Trying again in %d seconds.", _RETRY_SECONDS)
            stop.wait(_RETRY_SECONDS)
