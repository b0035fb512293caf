"""Scores, scales and robust linear regression. Nothing here knows any geometry."""
