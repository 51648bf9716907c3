"""A study as matplotlib figures."""
