"""From raw exports to folds, metrics and the report."""
