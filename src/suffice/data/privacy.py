"""The smallest count of rows that a stored statistic may describe."""

MIN_CELL_ROWS = 10
