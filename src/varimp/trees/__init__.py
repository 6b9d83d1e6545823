"""One Ensemble type for every tree model, and the walks over it."""
