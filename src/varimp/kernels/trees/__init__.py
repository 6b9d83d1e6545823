"""Laying trees out over a table, and plain walks down them."""
