"""The bases of the smooth terms, and the design matrix that they make."""
