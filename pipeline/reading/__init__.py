"""Exports as people save them, to typed Parquet."""
