"""Why a run with usable input can still end without new outputs."""


class TaskError(Exception):
    """A task failed for a reason other than its input. The message says how to rerun it."""


class GateError(Exception):
    """The new model's lift is below the bound, so it was not published."""
