"""Compiled loops: plain arrays in and out. Nothing else imports Numba."""
