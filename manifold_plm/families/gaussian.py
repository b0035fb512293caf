"""The mean of a continuous response."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.families.family import LeaveOneOutFit, Working
from manifold_plm.families.noise import Noise, NoiseFitter


@dataclass(frozen=True)
class Gaussian:
    """Least squares: y itself, with equal weights. The noise serves the reports alone."""

    fitter: NoiseFitter
    noise: Noise

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        return Working(y, np.ones(len(y)), np.ones(len(y)), 1.0, self.noise.scale)

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[Gaussian, Floats]:
        noise = self.fitter.fit((y - fit.fitted) / fit.inflation, fit.g, fit.used)
        return Gaussian(self.fitter, noise), fit.fitted

    def soften(self) -> Gaussian:
        return self
