"""Arithmetic on tensors. No models."""
