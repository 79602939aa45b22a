"""Numba kernels for the one likelihood. They take plain arrays, so a new model compiles nothing."""
