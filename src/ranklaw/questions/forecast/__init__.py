"""Predicts a run, splits a budget, or finds what a target takes."""
