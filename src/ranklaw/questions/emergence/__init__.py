"""Streaks of true tokens."""
