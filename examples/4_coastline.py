"""
A bay with a peninsula
======================

Two places on either side of a peninsula are close as the crow flies, and far apart by water. A
``region`` measures distance within its outline, so the fit does not leak across the land.

The data are simulated. Salinity rises along the water, from a river's mouth in the north-west to
the sea in the south-west.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import manifold_plm as mp

south = [(0, 0.6), (3, 0), (7, 0.3), (9.5, 1.5), (10, 3.5)]
north = [(9, 5.6), (6, 6.2), (3, 5.7), (0, 6), (0.2, 3.6)]
peninsula = [(3, 3.2), (6, 3.5), (7.2, 3.2), (6, 3.1), (3, 2.9), (0.3, 3.1)]
island = [(8, 1.8), (8.8, 2), (8.7, 2.7), (8.1, 2.5)]
bay = mp.get_manifold("region", boundary=south + north + peninsula, holes=[island])

rng = np.random.default_rng(0)
places, depth = bay.sample(500, rng), rng.uniform(0, 10, 500)
true_g = 35 * np.tanh(bay.distance(places, np.array([0.5, 5.0])) / 10)
salinity = pd.Series(true_g + 0.3 * depth + rng.standard_t(3, 500), name="salinity")

# %%
# The same data, with distances by water and in straight lines.

figure, panels = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
for ax, name, manifold in zip(panels, ["By water", "Straight"], [bay, "euclidean"], strict=True):
    result = mp.fit(salinity, depth, places, manifold)
    error = np.sqrt(np.mean((result.g() - true_g) ** 2))
    result.plot(ax, at=0, contours=np.arange(0, 37, 2))
    ax.set(title=f"{name}: root mean squared error {error:.2f}", xlabel="km", ylabel="km")
plt.show()
