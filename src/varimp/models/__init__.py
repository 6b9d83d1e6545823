"""One way to predict with, refit and cross-validate any model."""
