"""The embedded random forest."""
