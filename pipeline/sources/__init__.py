"""Finds the export files and reads them, in any format, as batches of text."""
