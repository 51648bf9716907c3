"""All that knows transformers: finding, loading and running models, here or on Ray."""
