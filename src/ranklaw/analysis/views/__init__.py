"""Reads a store: single measurements, ladders of them, and look-up by name."""
