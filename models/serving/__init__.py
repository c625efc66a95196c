"""The saved model: lists and reasons between runs, with no retraining."""
