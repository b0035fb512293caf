"""A coarse partition of the rows by place, for tests and bands."""

from functools import cached_property

import numpy as np

from manifold_plm.arrays import Integers
from manifold_plm.data.sample import Sample
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.voronoi import Ruler

N_CELLS = 128


class Places:
    """The Voronoi cells of some rows drawn at random, so that cells are small where data are dense.

    Attributes
    ----------
    ranks : ndarray of shape (n,)
        A random rank for each row. The first rows by rank are the centres.
    gaps : ndarray of shape (cells, cells)
        Distances between centres, in units of their median.
    """

    def __init__(self, sample: Sample, ranks: Integers) -> None:
        space, centres = working_form(sample.manifold, np.unique(sample.t[ranks < N_CELLS], axis=0))
        ruler = Ruler(space, centres)
        self.ranks, self.gaps, self.units = ranks, ruler.gaps, ruler.units
        self._ruler, self._sample = ruler, sample

    @cached_property
    def codes(self) -> Integers:
        """The cell of each row."""
        return self._ruler.locate(working_form(self._sample.manifold, self._sample.t)[1])

    def __len__(self) -> int:
        return len(self.gaps)
