"""Real servers on loopback, and a proxy that cuts a connection."""

import logging
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

HOST, PASSWORD = "127.0.0.1", "hunter2-zqx"


def postgres_programs():
    """The folder with initdb, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.socket() as free:
        free.bind((HOST, 0))
        return free.getsockname()[1]


@contextmanager
def postgres(*options):
    """Yields the URL of a new server's first database. It asks for a password."""
    programs, port = postgres_programs(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        account = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            account |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (secret := Path(folder, "password")).write_text(PASSWORD)
        secret.chmod(0o644)
        creation = ["-D", "data", "-U", "board", "-A", "scram-sha-256", "--pwfile", secret, "-E", "UTF8", "--no-locale"]
        subprocess.run([programs / "initdb", "--no-sync", *creation], check=True, **account)
        serving = ["-D", "data", "-h", HOST, "-p", str(port), "-k", "", *options]
        with subprocess.Popen([programs / "postgres", *serving], stderr=subprocess.DEVNULL, **account) as server:
            try:
                url = f"postgresql://board:{PASSWORD}@{HOST}:{port}/postgres"
                _wait_for(url, server)
                yield url
            finally:
                server.send_signal(signal.SIGQUIT)


def _wait_for(url, server):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextmanager
def s3_server():
    """Yields its address, and the list of its requests: the method and the path of each."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto, requests = DomainDispatcherApplication(create_backend_app), []

    def application(request, respond):
        requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        return moto(request, respond)

    server = make_server(HOST, 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://{HOST}:{server.server_port}", requests
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def cutting(url, after):
    """Yields a URL of the same database, on which a connection breaks once it has carried this many bytes one way."""
    port = int(psycopg.conninfo.conninfo_to_dict(url)["port"])

    def relay(source, target):
        left = after
        with suppress(OSError):
            while left > 0 and (chunk := source.recv(min(left, 1 << 16))):
                target.sendall(chunk)
                left -= len(chunk)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((HOST, port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=relay, args=pair, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
