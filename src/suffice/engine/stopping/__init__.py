"""Stopping rules: whether what is known is enough."""
