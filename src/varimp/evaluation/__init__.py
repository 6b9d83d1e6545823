"""The problem, its folds and refits, and what changed columns do to the loss."""
