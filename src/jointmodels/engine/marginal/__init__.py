"""Kernels that only marginal associations compile."""
