"""The published estimators, "gm" and "ls"."""
