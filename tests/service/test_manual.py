"""The commands of docs/service.md, run in order in one shell as a reader would."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.tasks.helpers import BIN

PAGE = (Path(__file__).parents[2] / "docs/service.md").read_text()


def test_the_pages_commands_do_what_it_says(first_run, tmp_path):
    shutil.copytree(first_run / "out", tmp_path / "lists", symlinks=True)  # Its cache spares the page's runs the work.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).replace("8000", str(port))
    marked = 'curl() { echo "<answer>"; command curl --fail --noproxy "*" "$@"; echo "</answer>"; }\n' + script
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "JOBREC_TOKEN": ""}
    with (tmp_path / "printed").open("w") as printed:
        options = {"cwd": tmp_path, "env": environment, "stdout": printed, "start_new_session": True}
        shell = subprocess.Popen(["sh", "-ec", marked], **options)
        try:
            assert shell.wait(600) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # The service that the page leaves running.
    *answers, metrics = re.findall(r"<answer>\n(.*?)</answer>", (tmp_path / "printed").read_text(), re.S)
    health, *answers = (json.loads(text) for text in answers if text)
    assert health["status"] == "ok"
    assert [answer["accepted"] for answer in answers if "accepted" in answer] == [2, 1, 1]
    lists = [[item["item_id"] for item in answer["items"]] for answer in answers if "items" in answer]
    assert [len(each) for each in lists] == [3, 3, 3, 1, 1, 10, 1]
    assert (lists[3], lists[4], lists[6]) == (["J-2"], ["J-2"], ["J-1"])
    served = set(re.findall(r"^# TYPE (jobrec_\w+)", metrics, re.M))
    assert {name for name in served if not name.endswith("_created")} == set(re.findall(r"`(jobrec_\w+)`", PAGE))
    assert "jobrec_journal_events 1.0" in metrics
