"""Where the data of a term lie, and how far new points are from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.terms.embedding import Points
from manifold_plm.terms.kernel import sample_farthest_points, snap_to_lattice

# In radii of the data: the resolution of the net, and the distance beyond it from which a point is
# unsupported, which is 15% of the extent.
_MIN_SEPARATION, _MARGIN = 0.04, 0.3
# The balls grow by this multiple of the net's median spacing beyond its least one.
_HOLE_IN_SPACINGS = 2.0
_MAX_NET_SIZE, _EXTRA_SIZE_PER_LEVEL = 200, 30


@dataclass(frozen=True, eq=False)
class Support:
    """Balls of one `radius` that cover the data, at `centres` in the `Points.separated` axes.

    A point is unsupported from `margin` beyond them.
    """

    centres: Floats
    radius: float
    margin: float

    def compute_gaps(self, points: Points) -> Floats:
        """Return each point's distance from the balls."""
        return np.maximum(self._tree.query(points.separated.T)[0] - self.radius, 0)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import cKDTree  # here, because it is slow to import

        return cKDTree(self.centres.T)


def build_support(points: Points, bins: Points, codes: Integers) -> tuple[Support, Mask]:
    """Cover `points`, which are in `bins`. Also mark those that the others would not support."""
    extra = 0 if bins.levels is None else _EXTRA_SIZE_PER_LEVEL * int(bins.levels.max())
    coordinates = bins.separated
    net = sample_farthest_points(coordinates, _MAX_NET_SIZE + extra, _MIN_SEPARATION)
    nearest, centres = (
        net.nearest[codes],
        snap_to_lattice(coordinates[:, net.indices], _MIN_SEPARATION / 2),
    )
    offsets = (own - centre[nearest] for own, centre in zip(points.separated, centres, strict=True))
    radius = float(np.sqrt(np.max(sum(offset**2 for offset in offsets)))) * (1 + 1e-9)
    norms = np.einsum("ij,ij->j", centres, centres)
    squares = norms + norms[:, None] - 2 * centres.T @ centres
    np.fill_diagonal(squares, np.inf)
    spacings = np.sqrt(np.maximum(squares.min(axis=1), 0))
    # No two points of one level are farther apart than this.
    typical = min(np.sort(spacings)[(len(spacings) - 1) // 2], 2.0)
    is_isolated = (np.bincount(nearest, minlength=len(spacings)) == 1) & (
        spacings > radius + _MARGIN / 2 + typical
    )
    # Holes of a few spacings arise by chance in a sparse sample, and are no gaps.
    radius += (
        _HOLE_IN_SPACINGS * max(float(typical) - 1.5 * _MIN_SEPARATION, 0) * (len(spacings) > 1)
    )
    return Support(centres, radius, _MARGIN), is_isolated[nearest]
