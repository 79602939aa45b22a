"""Fits that take measurements at face value, and how far they fall from the joint fit."""
