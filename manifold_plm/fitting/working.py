"""The sample in the standardized units of the default estimator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Sample
from manifold_plm.data.stretches import blockings
from manifold_plm.data.ties import tie_widths
from manifold_plm.families.noise import NoiseFitter
from manifold_plm.families.registry import transform_response
from manifold_plm.fitting.cells import build_spatial_cells
from manifold_plm.parallel import map_rows
from manifold_plm.robust.location import median
from manifold_plm.robust.scales import compute_nonzero_mad
from manifold_plm.terms.term import Term

# Residuals below this fraction of the scale of y are the rounding errors of an exact fit.
MIN_SCALE = 1e-9
# Values this close together, relative to their distance from a point mass, lose over six of their
# digits if they are centred on it.
_MIN_RELATIVE_RANGE = 1e-6
# Sites are the finest cells that hold this many rows on average, which a median needs.
_ROWS_PER_SITE = 8


class WorkingData:
    """The response and the covariates, each centred and scaled.

    Attributes
    ----------
    sample : Sample
    y, x : ndarray of shapes (n,) and (p, n)
        Under a link, `y` is a transformed response that serves for the start.
    centres, units : ndarray of shape (1 + p,)
        What was subtracted from y and each column of x, and what they were then divided by.
    blockings : list of ndarray
        For groups and for time: rows that depend on each other share a code.
    sites : list of ndarray
        For each term, codes of rows at which it is all but constant.
    linear_terms : list
        The indices in x of each linear term's columns.
    min_scale : float
        Residuals below this are rounding errors.
    noise_fitter : NoiseFitter
    """

    def __init__(self, sample: Sample, terms: Sequence[Term]) -> None:
        self.sample = sample
        columns = np.empty((1 + sample.x.shape[1], len(sample.y)))
        self.y, self.x = columns[0], columns[1:]
        self.centres, self.units = np.empty((2, len(columns)))
        unshifted = transform_response(replace(sample, offset=0.0))  # an offset would hide ties

        def standardize_column(index: int) -> None:
            column = columns[index]
            column[:] = sample.x[:, index - 1] if index else unshifted - sample.offset
            has_unit = index > 0 or sample.link is IDENTITY
            typical = _drop_huge_sentinel(column) if index else column
            self.centres[index] = median(typical) if has_unit else 0.0
            deviations = typical - self.centres[index]
            self.units[index] = compute_nonzero_mad(deviations) if has_unit else 1.0
            column -= self.centres[index]
            column /= self.units[index]
            np.clip(column, -1e100, 1e100, out=column)  # squares must not overflow

        map_rows(standardize_column, range(len(columns)), len(self.y))
        self.blockings = blockings(sample)
        rounding = 4 * float(np.spacing(abs(self.centres[0]))) / self.units[0]
        self.min_scale = max(MIN_SCALE, float(rounding))
        self.linear_terms = list(sample.terms.values()) or [(j,) for j in range(len(self.x))]
        spatial = [term for term in terms if term.partition is not None]
        self.sites = [_get_site_codes(term) for term in terms if not term.smooth.varies]
        self.noise_fitter = NoiseFitter(
            self.x,
            self.linear_terms,
            sample.weights,
            lambda: [build_spatial_cells(term) for term in spatial],
            self.sites,
            [sample.t[:, term.smooth.by] for term in spatial if term.smooth.levels is not None],
            np.maximum(tie_widths(unshifted) / self.units[0], self.min_scale),
            self.blockings,
        )


def _drop_huge_sentinel(column: Floats) -> Floats:
    """Return `column` without its median, if subtracting that would round the other values away."""
    centre = median(column)
    others = column[column != centre]
    is_huge = len(others) and 0 < np.ptp(others) < _MIN_RELATIVE_RANGE * abs(centre - others[0])
    return others if is_huge else column


def _get_site_codes(term: Term) -> Integers:
    if (partition := term.partition) is None:
        return term.binning.codes
    depth = partition.cell_counts.searchsorted(len(term.points) / _ROWS_PER_SITE, "right") - 1
    return partition.get_cells(max(int(depth), 0))[0]
