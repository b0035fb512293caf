"""
Counts by hour and season
=========================

Bicycle hires follow the clock, differently on working days and weekends, and also the season. Each
is a circle, and their effects add up on the log scale.

The data are simulated. Rain multiplies the hires by 0.6, and in one hour of a hundred a faulty
counter reports 9,999.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import manifold_plm as mp

rng = np.random.default_rng(0)
stamps = pd.date_range("2023-01-01", "2023-12-31 23:00", freq="h")
hour, day, weekend = stamps.hour, stamps.day_of_year, stamps.day_of_week >= 5
rain = rng.uniform(size=len(stamps)) < 0.15


def peak(at, sharpness):
    return np.exp(sharpness * (np.cos(2 * np.pi * (hour - at) / 24) - 1))


daily = np.where(weekend, 2 * peak(14, 1.5), peak(13, 1) + 1.6 * (peak(8, 9) + peak(17.5, 6)))
mean = np.exp(2 + daily - 0.5 * np.cos(2 * np.pi * (day - 20) / 365)) * 0.6**rain
hires = rng.negative_binomial(8, 8 / (8 + mean))
hires[::101] = 9999
kind = np.where(weekend, "weekend", "working day")
hours = pd.DataFrame({"hires": hires, "rain": 1 * rain, "hour": hour, "day": day, "kind": kind})

# %%
# The fit gives the faulty hours no weight. exp(β) is a rate ratio.

formula = "hires ~ rain + circle(hour, period=24, by=kind) + circle(day, period=365)"
result = mp.fit_formula(formula, hours, family="negative_binomial")
print(np.exp(result.conf_int()))

result.plot(data=False)
plt.show()
