"""Checked arrays: the rules about input, applied once for every front end."""
