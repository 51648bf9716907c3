"""Models that are in memory already: those of transformers, and any other module or function."""
