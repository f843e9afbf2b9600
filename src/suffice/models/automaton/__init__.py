"""A cellular automaton that classifies: rows become marks on a grid, are swept together, and grow into regions."""
