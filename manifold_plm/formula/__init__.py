"""A formula and a data frame, turned into columns. Nothing here fits."""
