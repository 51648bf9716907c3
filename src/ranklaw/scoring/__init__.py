"""Runs models. This is the only package that imports torch, transformers or Ray."""
