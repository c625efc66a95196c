"""Why an entry is in a list: the parts of its score, and the strongest of them in words."""
