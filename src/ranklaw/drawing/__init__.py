"""Answers as matplotlib figures. Each drawing takes its own rows, and the report for any others."""
