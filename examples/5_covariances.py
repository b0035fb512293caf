"""
Covariance matrices
===================

Each subject has a recording on two channels, as in EEG. What is the effect of a dose on a score,
once the covariance of the channels is allowed for? On ``spd``, the distance between two such
matrices does not depend on the channels' units or on how they were mixed.

The data are simulated. The effect is 2, and the dose follows the channels' correlation, so a
regression on the dose alone is biased.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import EllipseCollection

import manifold_plm as mp


def covariance(ratio, rho):
    """Matrices with correlation rho, and variances of ratio and 1 / ratio."""
    return np.stack([ratio, rho, rho, 1 / ratio], axis=-1).reshape(-1, 2, 2)


rng = np.random.default_rng(0)
ratio, rho = 2 ** rng.uniform(-1.2, 1.2, 800), rng.uniform(-0.9, 0.9, 800)
cov = rng.lognormal(0, 0.2, (800, 1, 1)) * covariance(ratio, rho)
dose = rho + rng.normal(0, 0.5, 800)
score = 2 * dose + 3 * rho + 2 * np.cos(2 * np.log2(ratio)) + 0.5 * rng.standard_t(3, 800)

result = mp.fit_formula("score ~ dose + spd(cov)", {"score": score, "dose": dose, "cov": cov})
print(f"Slope on the dose alone: {np.polyfit(dose, score, 1)[0]:.2f}")
print(result.conf_int())

# %%
# ``g`` takes any matrices. Here a grid of them is drawn as ellipses, coloured by g.

ratios, rhos = np.mgrid[-1:1:9j, -0.8:0.8:7j].reshape(2, -1)
grid = covariance(2**ratios, rhos)
variances, axes = np.linalg.eigh(grid)
angles = np.degrees(np.arctan2(axes[:, 1, 0], axes[:, 0, 0]))

figure, ax = plt.subplots(figsize=(7, 4.8), layout="constrained")
placed = {"offsets": np.c_[ratios, rhos], "offset_transform": ax.transData, "units": "xy"}
ellipses = EllipseCollection(*0.15 * np.sqrt(variances.T), angles, **placed)
ellipses.set_array(result.g({"cov": grid}))
figure.colorbar(ax.add_collection(ellipses), label="score at dose 0")
ax.set(xlim=(-1.2, 1.2), ylim=(-1, 1), aspect=1)
ax.set(xlabel="log₂ of the ratio of standard deviations", ylabel="correlation")
plt.show()
