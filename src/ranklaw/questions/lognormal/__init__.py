"""The distribution of ranks."""
