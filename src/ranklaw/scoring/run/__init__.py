"""Windows to shards in the store: planning, resuming and progress. No torch."""
