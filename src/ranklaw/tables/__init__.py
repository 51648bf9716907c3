"""Users' own results, in whatever layout their tools wrote them, as one table of runs."""
