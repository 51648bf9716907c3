"""Documents to windows of tokens. No torch."""
