"""The thesis experiment: classifiers that tell positive events from deletes. Only the task Classify runs it."""
