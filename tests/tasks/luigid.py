import json
import socket
import subprocess
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.tasks.helpers import BIN, wait_until


class Luigid:
    """A real server on a free loopback port, with Luigi's default settings."""

    def __init__(self, folder):
        self.folder = folder
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        arguments = ["--address", "127.0.0.1", "--port", str(self.port), "--state-path", self.folder / "luigid.state"]
        self.process = subprocess.Popen([BIN / "luigid", *arguments], stderr=subprocess.DEVNULL, cwd=self.folder)
        wait_until(self._accepts)

    def stop(self, signal):
        self.process.send_signal(signal)
        self.process.wait()

    def ask(self, method, **arguments):
        with urlopen(f"{self.url}/api/{method}?{urlencode({'data': json.dumps(arguments)})}") as answer:
            return json.load(answer)["response"]

    def _accepts(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
