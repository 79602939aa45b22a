"""What setting a covariate does to the events. docs/effects.md has the method."""
