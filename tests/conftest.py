"""Settings for the whole suite: a non-interactive plot backend and seeded property tests."""

import os

from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
