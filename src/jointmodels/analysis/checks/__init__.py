"""Whether a model suits its data: residuals, a test of proportional hazards, and predictive checks."""
