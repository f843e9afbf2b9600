"""Fitted plans for tables and series, live cases and flow charts. None needs scikit-learn."""
