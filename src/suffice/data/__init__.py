"""Columns, the cost model, formulas and name matching."""
