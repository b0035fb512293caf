"""Penalized least squares and REML. This package knows only matrices."""
