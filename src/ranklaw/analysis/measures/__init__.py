"""Questions about one model, or a pair."""
