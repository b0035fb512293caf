"""Sums of scores over the nested cells of a term, on which the score tests rest."""

from typing import NamedTuple

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.terms.partition import Partition


class Scan(NamedTuple):
    """Statistics of z = S / √Σ loadings², where S is a cell's sum. Each has an entry by octave.

    Attributes
    ----------
    squares : ndarray
        Σ z².
    null_means, null_variances : ndarray
        Those of `squares` if the scores had random signs.
    sizes : ndarray
        Σ |z|.
    max_squares, starts, stops : ndarray
        The largest z², and the bounds of the sorted rows in its cell.
    """

    squares: Floats
    null_means: Floats
    null_variances: Floats
    sizes: Floats
    max_squares: Floats
    starts: Floats
    stops: Floats


def scan_cells(partition: Partition, scores: Floats, loadings: Floats, octave_count: int) -> Scan:
    """Sum `scores` over the cells of each octave. Arrays follow the order of `partition`."""
    sums, state = np.zeros((len(Scan._fields), octave_count)), np.zeros((octave_count + 1, 5))
    _accumulate_cells(partition.split_depths, partition.axis_count, scores, loadings, state, sums)
    return Scan(*sums)


def scan_products(
    partition: Partition, first: Floats, second: Floats, loadings: Floats, octave_count: int
) -> Floats:
    """Return Σ z₁z₂ for two sets of scores, less the products of each row with itself."""
    plus, minus = (
        scan_cells(partition, first + sign * second, loadings, octave_count) for sign in (1, -1)
    )
    return (plus.squares - plus.null_means - minus.squares + minus.null_means) / 4


@compiled
def _accumulate_cells(
    split_depths: Integers,
    axis_count: int,
    scores: Floats,
    loadings: Floats,
    state: Floats,
    sums: Floats,
) -> None:
    """`state[o + 1]` holds the open cell of octave o: Σs, Σs², Σs⁴, Σ loadings², and its start."""
    finest = len(state) - 1
    for row in range(len(scores)):
        square = scores[row] ** 2
        state[finest, 0] += scores[row]
        state[finest, 1] += square
        state[finest, 2] += square * square
        state[finest, 3] += loadings[row] ** 2
        depth = split_depths[row + 1] if row + 1 < len(scores) else 0
        octave = finest - 1
        while octave >= 0 and depth <= octave * axis_count:
            cell = state[octave + 1]
            total, squares, fourth, size = cell[0], cell[1], cell[2], cell[3]
            scale = 1 / (size + 1e-100)
            standardized = total * total * scale
            sums[0, octave] += standardized
            sums[1, octave] += squares * scale
            sums[2, octave] += 2 * max(squares * squares - fourth, 0.0) * scale * scale
            sums[3, octave] += np.sqrt(standardized)
            if standardized > sums[4, octave]:
                sums[4, octave], sums[5, octave], sums[6, octave] = standardized, cell[4], row + 1
            for moment in range(4):
                state[octave, moment] += cell[moment]
                cell[moment] = 0.0
            cell[4] = row + 1
            octave -= 1
