"""Usual exposure: a subject's expected response, which is what endless repeats would average to."""
