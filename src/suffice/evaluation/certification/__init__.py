"""Validates a fitted plan on new labelled rows."""
