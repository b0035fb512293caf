"""The noise of a fit, in the user's units."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.sample import Sample
from manifold_plm.families.noise import Noise, NoiseModel
from manifold_plm.fitting.working import WorkingData
from manifold_plm.terms.term import build_term


@dataclass(frozen=True)
class LocalScale:
    """The scale of the errors: their standard deviation, if they are normal.

    Attributes
    ----------
    scale : ndarray of shape (n,)
        At the rows of the sample.
    centres, units
        Those of the `WorkingData` in which `model` was fitted.
    modelled : ndarray
        The columns of x that it knows.
    """

    scale: Floats
    model: NoiseModel
    centres: Floats
    units: Floats
    beta: Floats
    modelled: Integers

    @classmethod
    def of(cls, data: WorkingData, noise: Noise, beta: Floats) -> LocalScale:
        scale = np.broadcast_to(noise.scale, len(data.y)) * data.units[0]
        return cls(scale, noise.model, data.centres, data.units, beta, np.arange(len(beta)))

    @classmethod
    def of_residuals(cls, sample: Sample, resid: Floats, g: Floats, beta: Floats) -> LocalScale:
        """Fit the model of the noise for an estimator that has none of its own."""
        data = WorkingData(sample, [build_term(sample, sample.smooths[0], None)])
        g = g - data.centres[0] + data.centres[1:] @ beta
        resid, g = resid / data.units[0], g / data.units[0]
        return cls.of(data, data.noise_fitter.fit(resid, g, np.ones(len(g), bool)), beta)

    def predict(self, fitted: Floats, x: Floats, t: Floats) -> Floats:
        """The scale at new rows of average prior weight."""
        centred = x[:, self.modelled] - self.centres[1:]
        g = fitted - x @ self.beta - self.centres[0] + self.centres[1:] @ self.beta[self.modelled]
        codes = [cells.locate(t) if values.any() else None for cells, values in self.model.places]
        scale = self.model.predict((centred / self.units[1:]).T, g / self.units[0], codes)
        return self.units[0] * scale * np.ones(len(t))
