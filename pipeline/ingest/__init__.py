"""Turns batches of text into typed Parquet tables, and reads those back."""
