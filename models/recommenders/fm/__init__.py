"""The PyTorch factorization machine."""
