"""Which columns predict which."""
