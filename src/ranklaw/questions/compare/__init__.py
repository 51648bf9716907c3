"""Two models on the same text, or two recipes at the same size."""
