"""Watches a running plan through its log."""
