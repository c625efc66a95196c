"""Checks the events, finds where the log ends, and joins the events to users and jobs."""
