"""The `Dataset`: id maps, event histories and features, and its folds in time."""
