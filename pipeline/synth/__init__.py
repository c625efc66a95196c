"""Generated data in the shape of the XING challenges."""
