"""The public estimators and their bases."""
