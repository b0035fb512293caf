"""How far a kernel reaches, and what the spacing of the data says about that."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.geometry.protocol import Manifold, factors_of

_PROBE_PAIRS = 250_000
_LEAST_PROBES, _MOST_TARGETS = 25, 50_000
# A radius of this many gaps joins each point of a grid to the next.
_JOINING_GAPS = 1.5


@dataclass(frozen=True)
class Window:
    """A radius for each factor, or the distance to the k-th nearest row.

    Attributes
    ----------
    radii : tuple of float
        With `neighbors`, the least radius, the same for every factor.
    neighbors : int or None
    """

    radii: tuple[float, ...]
    neighbors: int | None = None


def evenly_spaced(order: Integers, most: int) -> Integers:
    """Thin `order` to `most` entries."""
    return order if len(order) <= most else order[np.arange(most) * len(order) // most]


class Spacing:
    """Distances from some rows to the others, in each factor.

    Parameters
    ----------
    manifold : Manifold
    points : ndarray of shape (n, n_coords)
    order : ndarray of shape (n,)
        The rows in an order that shuffling the data does not change.
    """

    def __init__(self, manifold: Manifold, points: Floats, order: Integers) -> None:
        probes = points[evenly_spaced(order, max(_LEAST_PROBES, _PROBE_PAIRS // len(points)))]
        targets = points[evenly_spaced(order, _MOST_TARGETS)]
        step = max(1, _PROBE_PAIRS // 8 // len(targets))
        self._distances = []
        for factor, columns in factors_of(manifold):
            blocks = [
                factor.distance(
                    probes[first : first + step, None, columns], targets[None, :, columns]
                )
                for first in range(0, len(probes), step)
            ]
            distances = np.concatenate(blocks)
            # Arc cosines put equal points up to 1e-7 apart.
            distances[distances < 1e-6 * np.quantile(distances[::8], 0.75)] = 0.0
            self._distances.append(distances)

    def spreads(self) -> Floats:
        """The typical distance between distinct points of each factor; zero if there are none."""
        return np.array([_typical(distances[distances > 0]) for distances in self._distances])

    def joining_radii(self) -> Floats:
        """For each factor, a radius that reaches the next distinct point from a typical one."""
        return np.array([_JOINING_GAPS * _gap(distances) for distances in self._distances])

    def radius_holding(self, share: float, units: Floats) -> float:
        """The radius, in `units` of each factor, within which lies `share` of all pairs."""
        return float(np.quantile(self._joint(units), share, method="higher"))

    def least_radius(self) -> float:
        """A floor for nearest-neighbour radii, which matters only where most rows are tied."""
        distances = self._joint(np.ones(len(self._distances)))
        tied = np.median((distances == 0).sum(axis=1)) > 1
        return (_JOINING_GAPS if tied else 1e-4) * _gap(distances) or 1.0

    def _joint(self, units: Floats) -> Floats:
        return np.sqrt(sum((d / unit) ** 2 for d, unit in zip(self._distances, units, strict=True)))


def _gap(distances: Floats) -> float:
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    return _typical(nearest[np.isfinite(nearest)])


def _typical(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0.0
