"""The errors of a run whose input is usable. For unusable input, see `jobrec.pipeline.errors.InputError`."""


class TaskError(Exception):
    """A task failed for a reason other than its input, such as a full disk, too little memory or a bug.

    `run` raises it. The earlier outputs stay as they were, and the tasks that finished stay cached.

    Args:
        message: Names each failed task, the cause and its log file, and says how to rerun it.
    """


class GateError(Exception):
    """The lists did not score `fail_under` times as high as the popularity baseline, or could not be tested.

    `run` raises it. Nothing is published, so the earlier outputs stay as they were.

    Args:
        message: Gives the scores that fell short, and the path of the report on the rejected lists.
    """
