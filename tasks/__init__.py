"""Luigi tasks, the cache and the command line. `luigi --module jobrec.tasks Pipeline --data DIR` starts here."""

from jobrec.tasks.connecting import Fetch, Publish
from jobrec.tasks.errors import GateError, TaskError
from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runner import run, update
from jobrec.tasks.runtime.forgetting import forget
from jobrec.tasks.updating import Update

__all__ = ["Fetch", "GateError", "Pipeline", "Publish", "TaskError", "Update", "forget", "run", "update"]
