"""Recommenders, the top-k engine, ensembles and the ranker."""
