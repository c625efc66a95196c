"""A few postings, read as a run reads them, for the tests of filters."""

import numpy as np
import pandas as pd

from jobrec.models.live.columns import DATES, PostingColumns
from jobrec.models.live.where import matching
from jobrec.pipeline.data.encoding import Profiles, encode
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.ingest.convert import Converter
from jobrec.pipeline.ingest.frames import frame_source
from jobrec.pipeline.ingest.profiles import stripped
from jobrec.pipeline.ingest.tables import seconds
from jobrec.pipeline.settings.schema import Settings


class Postings:
    """`cells` has each column's text. A short column is filled up with blanks."""

    def __init__(self, cells, **settings):
        self.settings, self.size = Settings.model_validate(settings), max(map(len, cells.values()))
        ids = {} if "Job Ref" in cells else {"item_id": [f"j{row}" for row in range(self.size)]}
        converter = self.converter(ids | cells)
        table = stripped(converter.read(), "items", "plain", self.settings, in_series=False)
        _, vocabulary = encode(Profiles({"items": table}), "plain", self.settings.features)
        self.columns = PostingColumns.of(table, IdMap.of(table["id"]), vocabulary, self.settings.data, converter.merged)
        self.dates = {name: seconds(table[name]) for name in DATES}

    def converter(self, cells):
        frame = pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in cells.items()})
        return Converter(frame_source(frame, "items", self.settings.data), "items", "plain", self.settings.data)

    def update(self, rows, **cells):
        self.columns.update(np.array(rows), self.converter({"item_id": [f"j{row}" for row in rows]} | cells).read())
        self.size = max(self.size, max(rows) + 1)

    def rows(self, where):
        found = matching(self.columns, where, self.size, self.dates)
        assert found.shape == (self.size,) and found.dtype == bool
        return np.flatnonzero(found).tolist()
