"""Shows answers: in the terminal, and as a page."""
