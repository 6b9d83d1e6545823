"""How the prediction moves with each column."""
