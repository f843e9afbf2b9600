"""Orders: which feature to measure next."""
