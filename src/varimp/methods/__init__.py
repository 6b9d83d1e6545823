"""One file per importance method."""
