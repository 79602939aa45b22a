"""The families, baselines and association terms. Each is one object, with all that the rest needs from it."""
