"""
Temperature on the globe
========================

How fast does temperature fall with height, once the place is allowed for? On ``earth``, distances
run along great circles, so the fit has no seam at the date line and no pinch at the poles.

The data are simulated, and the rate is −6.5 °C a kilometre. A tenth of the heights are missing,
and coded as 9.999. The coastlines are made with Natural Earth (public domain).
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import manifold_plm as mp

rng = np.random.default_rng(0)
earth = mp.get_manifold("earth")
places = earth.sample(6000, rng)
lat, lon = places.T


def anomaly(centre):
    return np.exp(-((earth.distance(places, np.array(centre)) / 2500) ** 2))


at_sea_level = 45 * np.cos(np.radians(lat)) - 18 + 12 * anomaly([58, -10]) - 14 * anomaly([55, 170])
height = rng.gamma(2, 0.3, 6000)
temperature = at_sea_level - 6.5 * height + rng.standard_t(3, 6000)
height[::10] = 9.999
stations = pd.DataFrame({"temperature": temperature, "height": height, "lat": lat, "lon": lon})

# %%
# The summary names the code that the fit found.

result = mp.fit_formula("temperature ~ height + earth(lat, lon)", stations)
print(result.summary())

result.plot(at={"height": 0}, cmap="RdYlBu_r")
plt.show()
