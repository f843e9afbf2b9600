"""Figures of models on labelled rows, and comparisons. Nothing here draws or words a page."""
