"""What is reported after a fit. Everything here works from a `Sample` and an `Estimate` alone."""
