"""Any model with its pipeline: matching its columns, predicting with it, and fitting it again."""
