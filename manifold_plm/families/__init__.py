"""The kinds of response. See `family.Family`."""
