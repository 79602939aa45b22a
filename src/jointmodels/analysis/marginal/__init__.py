"""Marginal associations: how the mean of one outcome changes with an observed value of another."""
