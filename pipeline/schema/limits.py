"""Sizes far above real data. Past them a file is more likely damaged than large, and is refused."""

MAX_FIELD_LENGTH = 1_000_000
MAX_LINE_LENGTH = 10_000_000
MAX_LIST_LENGTH = 100_000
MAX_COLUMNS = 1_000
MAX_TITLE_ROWS = 50
MAX_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
MAX_SHEET_CELLS = 50_000_000
