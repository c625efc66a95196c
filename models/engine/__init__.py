"""Top-k lists and pair scores from a product of two matrices."""
