"""Fits a plan to an existing model's decisions."""
