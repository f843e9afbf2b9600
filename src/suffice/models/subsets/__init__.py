"""The best fixed subset of features: criteria, and searches."""
