"""Evidence: how likely each class is, given the features known so far."""
