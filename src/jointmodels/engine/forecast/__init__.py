"""Kernels for prediction. They compile on first use, apart from those that fit."""
