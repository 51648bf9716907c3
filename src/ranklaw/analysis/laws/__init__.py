"""Fits a law to a series, and carries it to runs that the series does not have."""
