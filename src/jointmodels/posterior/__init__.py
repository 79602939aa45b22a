"""What follows from a model at given parameters: the calculations that several analyses share."""
