"""The commands that use a saved model. Each imports its own heavy parts, so that a cached run starts at once."""

import typer

app = typer.Typer()
