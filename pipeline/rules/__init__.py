"""What may be listed: which jobs are open, and which pairs the user's rules exclude."""
