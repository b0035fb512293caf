"""Random curves that the formula lacks, but that a term's `by` would take for its own effect.

If `by` is a property of the subject, each subject's own curve is one error in the term, however
many rows it has. Inference therefore adds such curves to the model, as part of the noise.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.sample import Sample
from manifold_plm.data.smooths import Smooth
from manifold_plm.data.ties import is_nested
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.local import LocalBasis, build_local_basis
from manifold_plm.terms.spectral import choose_basis_size
from manifold_plm.terms.term import Term, build_term

# Below this F statistic of `by` between levels, their curves raise the variance of the term by less
# than their own fraction of the noise. It is one if `by` is unrelated to the levels.
_MIN_F_STATISTIC = 2.0
# With less of the variance of t within levels, a level's curve is no more than its intercept.
_MIN_WITHIN_FRACTION = 0.01
# This many coefficients determine the curves' prior to a few percent, and bound the cost.
_MAX_COEFFICIENT_COUNT = 12_000


@dataclass(frozen=True)
class LevelCurves:
    """A random term with a curve for each of the first m levels, which later levels reuse.

    Attributes
    ----------
    term : Term
    codes : ndarray of shape (n,)
        Each row's level, which has the curve ``code % m``.
    """

    term: Term
    codes: Integers

    @property
    def is_original(self) -> Mask:
        """Marks the rows of the first m levels."""
        return self.codes == self.term.points.levels


def build_level_curves(sample: Sample, design: DesignMatrix) -> list[LevelCurves]:
    """Return the missing curves of each random factor. `sample` has the rows of `design`."""

    def get_names(smooth: Smooth) -> frozenset[str]:
        return frozenset(sample.t_names[column] for column in smooth.columns)

    random = [smooth for smooth in sample.smooths if smooth.is_random]
    present = {(sample.t_names[own.reads[-1]], get_names(own)) for own in random if own.manifold}
    found = []
    for term in design.terms:
        for factor in random if term.smooth.by is not None and not term.smooth.is_random else ():
            key, codes = (
                (sample.t_names[factor.reads[-1]], get_names(term.smooth)),
                factor.codes(sample.t),
            )
            is_clustered = sample.groups is not None and is_nested(sample.groups, codes)
            if key not in present and not is_clustered and _needs_curves(term, codes):
                present.add(key)
                found.append(_build_curves(sample, term, factor, codes))
    return found


def _needs_curves(term: Term, codes: Integers) -> bool:
    """Whether `by` differs between the levels in `codes`, and t varies within them."""
    row_count, level_count = len(codes), int(codes.max()) + 1
    if term.multipliers is not None:
        by = sparse.csr_array(term.multipliers.clip(-3, 3)[:, None])
    else:
        by = sparse.csr_array((np.ones(row_count), (np.arange(row_count), term.points.levels)))
    if not by.shape[1] < level_count < row_count:  # else the term itself has each level's curve
        return False
    within, total = _sum_squares(by, codes)
    between = (total - within) / (level_count - 1)
    if between <= _MIN_F_STATISTIC * within / (row_count - level_count):
        return False
    within, total = _sum_squares(sparse.csr_array(term.points.coordinates.T), codes)
    return within > _MIN_WITHIN_FRACTION * total


def _sum_squares(columns: sparse.csr_array, codes: Integers) -> tuple[float, float]:
    """Return the sums of squares of `columns` about the levels' means, and about the overall."""
    entries = np.bincount(codes)[codes] ** -0.5
    sums = sparse.csr_array((entries, (codes, np.arange(len(codes))))) @ columns
    squares: Floats = (columns**2).sum()
    return squares - (sums**2).sum(), squares - np.sum(columns.sum(axis=0) ** 2) / len(codes)


def _build_curves(sample: Sample, term: Term, factor: Smooth, codes: Integers) -> LevelCurves:
    assert term.smooth.manifold is not None
    level_count, dimension = int(codes.max()) + 1, term.smooth.manifold.dim
    size = choose_basis_size(dimension, len(codes) // level_count)
    # Levels are renumbered at random, since their labels may be sorted by `by`.
    codes = np.random.default_rng(0).permutation(level_count)[codes]
    count, t = min(level_count, _MAX_COEFFICIENT_COUNT // size), sample.t.copy()
    t[:, factor.by] = codes % count
    smooth = replace(term.smooth, by=factor.by, levels=tuple(range(count)), has_random_curves=True)
    smooth = replace(smooth, has_means=False, contains=(), edf=None)
    curves = build_term(replace(sample, t=t), smooth, None)
    # Detail that the term was given may be that of the levels' curves.
    for octave in (basis.octave for basis in term.bases if isinstance(basis, LocalBasis)):
        assert curves.partition is not None
        basis = build_local_basis(curves.points, curves.partition, octave, dimension)
        if basis.size <= 2 * _MAX_COEFFICIENT_COUNT:
            curves = curves.extend([basis], (octave + 1) * curves.partition.axis_count)
    return LevelCurves(curves, codes)
