"""How often the true token survives top-k, top-p and min-p."""
