"""How tasks tell the command what they are doing: a line of JSON on standard output for each event."""

import json
import os
from typing import Any

TaskEvent = dict[str, Any]
LISTENING = "JOBREC_EVENTS"
LOADING = "Loading"  # Importing the libraries is reported as if it were a task.


def emit(task: str, event: str, **details: object) -> None:
    if os.environ.get(LISTENING):
        os.write(1, f"{json.dumps({'task': task, 'event': event, **details})}\n".encode())
