"""Shows results: in the terminal, as figures, and as a page."""
