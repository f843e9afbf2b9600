"""The flow chart: a small plan that a person can follow by hand."""
