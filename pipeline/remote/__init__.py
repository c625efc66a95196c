"""Databases and buckets: fetching local copies of their tables, and sending releases to them."""
