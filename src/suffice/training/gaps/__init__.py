"""Empty training cells as tests that were never ordered: why they are empty, and what they would have held."""
