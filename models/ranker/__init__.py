"""Boosted trees over the candidates of all recommenders."""
