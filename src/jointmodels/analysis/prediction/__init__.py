"""Dynamic prediction. docs/prediction.md has the method."""
