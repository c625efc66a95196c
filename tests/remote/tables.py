"""A board's database, filled and read by a client other than jobrec's."""

import sqlite3

import psycopg

from jobrec.pipeline.settings.loading import as_overrides
from jobrec.tasks import Fetch


class Board:
    def __init__(self, url):
        self.url, self.is_sqlite = url, url.startswith("sqlite")
        self.connection = self.connect()

    def connect(self):
        if self.is_sqlite:
            return sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None, timeout=60)
        return psycopg.connect(self.url, autocommit=True)

    def __call__(self, statement):
        cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def load(self, frames):
        """Returns the settings that read these tables."""
        for name, frame in frames.items():
            types = (f"{own} {'timestamp' if frame[own].dtype.kind == 'M' else 'text'}" for own in frame)
            self(f"drop table if exists {name}")
            self(f"create table {name} ({', '.join(types)})")
            marks = ", ".join(["?" if self.is_sqlite else "%s"] * frame.shape[1])
            self("begin")
            self.connection.cursor().executemany(
                f"insert into {name} values ({marks})", frame.astype(str).values.tolist()
            )
            self("commit")
        return {"data.sql.url": self.url} | {f"data.sql.{name}": f"select * from {name}" for name in frames}


def fetch(data, out, settings=None, recent=False):
    """Runs the task in this process, and returns the local copies."""
    task = Fetch(data=str(data), out=str(out), overrides=as_overrides(settings or {}), recent=recent)
    task.run()
    assert task.complete()
    return task.mirror
