"""Retrieval models, one family per file."""
