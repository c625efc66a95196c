"""Failures that are the user's to fix, and so are shown as a message with no traceback."""


class InputError(Exception):
    """A file, setting or argument cannot be used. The message names the place and the cause."""
