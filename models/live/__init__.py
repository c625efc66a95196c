"""Live lists: state that grows between runs, and the ranker that reads it as of any second."""
