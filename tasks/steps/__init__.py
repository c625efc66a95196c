"""The work of each task. Imported only in the process that does it."""
