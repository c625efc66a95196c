"""The `jobrec` command."""

from jobrec.tasks.cli.commands import main

__all__ = ["main"]
