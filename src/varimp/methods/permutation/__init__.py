"""Permutation importance: what a fitted model relies on."""
