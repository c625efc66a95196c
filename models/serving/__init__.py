"""The saved model, which makes lists between runs."""
