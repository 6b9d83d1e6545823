"""Text and plots. Views get plain data and compute no statistics."""
