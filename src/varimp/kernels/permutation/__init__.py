"""Each row's predictions along a column's values, and their sums over donors."""
