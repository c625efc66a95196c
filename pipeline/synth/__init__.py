"""Generated exports: one simulated job board, written in any of the supported layouts."""
