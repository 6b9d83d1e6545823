"""Immutable results and their saved forms."""
