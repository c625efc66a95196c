"""Writes the lists as files, after checking that they are not mostly empty."""
