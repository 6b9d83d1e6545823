"""Files and frames as named, typed tables."""
