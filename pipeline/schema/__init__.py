"""What columns and their values mean: names, kinds, dates, numbers, status and personal data."""
