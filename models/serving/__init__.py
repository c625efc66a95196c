"""The saved model: lists and reasons between runs."""
