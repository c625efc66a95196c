"""Ranked lists in, one ranked list out."""
