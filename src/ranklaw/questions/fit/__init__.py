"""The law over size, and over size and training tokens."""
