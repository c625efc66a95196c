"""Luigi tasks, the cache and the command line. `luigi --module jobrec.tasks Pipeline --data DIR` starts here."""

from jobrec.tasks.graph import Pipeline
from jobrec.tasks.runner import TaskError, run

__all__ = ["Pipeline", "TaskError", "run"]
