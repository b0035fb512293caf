"""The default estimator. Start at `steps`, then read `loop`."""
