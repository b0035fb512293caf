"""The Voronoi cells of a term, over which the scale of the noise may vary."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.smooths import Smooth
from manifold_plm.terms.embedding import Points, TermEmbedding
from manifold_plm.terms.function import map_points
from manifold_plm.terms.kernel import snap_to_lattice
from manifold_plm.terms.term import Term

# There are about 2√n cells, but no more than this, since fitting their effects has a cubic cost.
_MAX_CELL_COUNT = 128
# Centres are displaced by up to this fraction of the median distance between them.
_DISPLACEMENT = 0.01


@dataclass(frozen=True, eq=False)
class SpatialCells:
    """Cells about some `centres`, of shape (axes, cells), in a term's standardized coordinates."""

    smooth: Smooth
    embedding: TermEmbedding
    centres: Floats

    @property
    def gaps(self) -> Floats:
        """The distances between the centres, in units of their median."""
        distances = _compute_distances(self.centres)
        return distances / _get_median_distance(distances)

    def locate(self, t: Floats) -> Integers:
        """Return the cell of each row of `t`, which has the columns of all terms."""
        return self.find_nearest(self.embedding.transform(self.smooth.points(t)))

    def find_nearest(self, points: Points) -> Integers:
        halved_norms = np.einsum("ij,ij->j", self.centres, self.centres) / 2

        def find_in_block(block: Points) -> Integers:
            return (block.coordinates.T @ self.centres - halved_norms).argmax(axis=1)

        return map_points(find_in_block, points).astype(np.int16)


def build_spatial_cells(term: Term) -> tuple[SpatialCells, Integers]:
    """Return cells that hold about equally many rows, and the cell of each row."""
    assert term.partition is not None and term.embedding is not None
    row_count, bins = len(term.points), term.binning
    count = min(2 ** round(1 + np.log2(row_count) / 2), _MAX_CELL_COUNT, row_count)
    rows = term.partition.order[(2 * np.arange(count) + 1) * row_count // (2 * count)]
    centres = bins.points.coordinates[:, np.unique(bins.codes[rows])]
    centres = snap_to_lattice(
        centres, _DISPLACEMENT * _get_median_distance(_compute_distances(centres))
    )
    is_first = (centres[:, :, None] == centres[:, None]).all(axis=0).argmax(axis=0)
    cells = SpatialCells(term.smooth, term.embedding, centres[:, np.unique(is_first)])
    return cells, cells.find_nearest(bins.points)[bins.codes]


def _compute_distances(centres: Floats) -> Floats:
    differences = centres[:, :, None] - centres[:, None]
    return np.sqrt(np.einsum("kij,kij->ij", differences, differences))


def _get_median_distance(distances: Floats) -> float:
    positive = distances[distances > 0]
    return (
        float(np.partition(positive, len(positive) // 2)[len(positive) // 2])
        if len(positive)
        else 1.0
    )
