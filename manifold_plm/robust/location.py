"""Weighted medians, and M-estimates of location for many weighted subsets of a column."""

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.parallel import FEWEST_ROWS, map_rows
from manifold_plm.robust.scores import Bisquare, Score

NORMAL_QUARTILE = 0.6744897501960817
_MAX_ITERATIONS = 2000
_TOLERANCE = 1e-10


def median(values: Floats, weights: Floats | None = None, reorder: bool = False) -> float:
    """The first value at which the weights reach one half; the midpoint at exactly one half.

    With `reorder`, `values` may be shuffled in place of a copy.
    """
    if weights is None:
        lower, upper = (len(values) - 1) // 2, len(values) // 2
        parted = values if reorder else values.copy()
        parted.partition(upper)
        return float(parted[upper] + parted[: lower + 1].max()) / 2
    return _weighted_median(np.array(values, float), weights.copy(), *np.empty((2, len(values))))


def cell_medians(column: Floats, codes: Integers, count: int, weights: Floats) -> Floats:
    """The weighted `median` of `column` over the rows with each code; zero if none has weight."""
    found, starts, room = np.zeros(count), np.zeros(count + 2, np.int64), np.empty((2, len(codes)))
    _sort_by_cell(column, codes, weights, starts, room)
    step = 1 + count * FEWEST_ROWS // len(codes)

    def fill(first: int) -> None:
        own = starts[first : min(first + step, count) + 1]
        spare = np.empty((2, (own[1:] - own[:-1]).max()))
        _cell_medians(own, room, spare, found[first : first + step])

    map_rows(fill, range(0, count, step), len(codes))
    return found


def local_locations(
    column: Floats, starts: Integers, members: Integers, weights: Floats, score: Score
) -> tuple[Floats, Floats, Floats, bool]:
    """M-estimate the location of each subset, from its median and with its MAD held fixed.

    Parameters
    ----------
    column : ndarray of shape (n,)
    starts, members, weights : ndarray
        Subset i holds the rows ``members[starts[i]:starts[i + 1]]``, with positive weights.
    score : Huber or Bisquare

    Returns
    -------
    location : ndarray
        The median where the scale is zero, and NaN for an empty subset.
    scale : ndarray
        The normalised MAD.
    mass : ndarray
        The sum of the weights times ψ(u)/u.
    converged : bool
    """
    found = np.full((3, len(starts) - 1), np.nan)
    converged = _locate_subsets(
        column,
        starts,
        members,
        weights,
        float(score.c),
        isinstance(score, Bisquare),
        np.empty((4, (starts[1:] - starts[:-1]).max(initial=0))),
        found,
    )
    return found[0], found[1], found[2], converged


@compiled
def _weighted_median(values: Floats, weights: Floats, kept: Floats, kept_weights: Floats) -> float:
    """Quickselect on weights, in loops without unpredictable branches."""
    size, total = len(values), 0.0
    for i in range(size):
        kept[i], kept_weights[i] = values[i], weights[i]
        total += weights[i]
    wanted, rounding = total / 2, total * 1e-13
    state = 1
    while True:
        state = state * 48271 % 2147483647  # a scattered pivot keeps patterned data linear
        first = state * size >> 31
        a, b, c = kept[first], kept[first >> 1], kept[(first + size) >> 1]
        # Of three, the one whose rank is most like that of the value that is wanted.
        low, high = min(a, b), max(a, b)
        pivot = max(low, min(high, c))
        pivot = min(low, c) if wanted < total / 4 else pivot
        pivot = max(high, c) if wanted > 3 * total / 4 else pivot
        below = through = 0.0
        for i in range(size):
            below += kept_weights[i] * (kept[i] < pivot)
            through += kept_weights[i] * (kept[i] <= pivot)
        if below >= wanted - rounding:
            side, total = -1.0, below
        elif through < wanted - rounding:
            side, wanted, total = 1.0, wanted - through, total - through
        else:
            break
        count = 0
        for i in range(size):
            value = kept[i]
            kept[count], kept_weights[count] = value, kept_weights[i]
            count += side * value > side * pivot
        if count == 0:
            break
        size = count
    if through > wanted + rounding:
        return pivot
    following = np.inf
    for value in values:
        if pivot < value < following:
            following = value
    return (pivot + following) / 2 if following < np.inf else pivot


@compiled
def _sort_by_cell(
    column: Floats, codes: Integers, weights: Floats, starts: Integers, room: Floats
) -> None:
    """Sort the rows that have weight by counting, their values and weights into `room`."""
    for i in range(len(codes)):
        starts[np.uint32(codes[i] + 2)] += weights[i] > 0
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(len(codes)):
        if weights[i] > 0:
            place = np.uint64(starts[np.uint32(codes[i] + 1)])
            room[0, place], room[1, place] = column[i], weights[i]
            starts[np.uint32(codes[i] + 1)] += 1


@compiled
def _cell_medians(starts: Integers, room: Floats, spare: Floats, found: Floats) -> None:
    for cell in range(len(found)):
        if starts[cell + 1] > starts[cell]:
            own = slice(starts[cell], starts[cell + 1])
            found[cell] = _weighted_median(room[0, own], room[1, own], spare[0], spare[1])


@compiled
def _locate_subsets(
    column: Floats,
    starts: Integers,
    members: Integers,
    all_weights: Floats,
    c: float,
    bisquare: bool,
    scratch: Floats,
    found: Floats,
) -> bool:
    converged = True
    for subset in range(len(starts) - 1):
        first, size = starts[subset], starts[subset + 1] - starts[subset]
        if size == 0:
            continue
        weights, rows = all_weights[first : first + size], members[first : first + size]
        values, deviations = scratch[2][:size], scratch[3][:size]
        for i in range(size):
            values[i] = column[rows[i]]
        centre = _weighted_median(values, weights, scratch[0], scratch[1])
        for i in range(size):
            deviations[i] = abs(values[i] - centre)
        scale = _weighted_median(deviations, weights, scratch[0], scratch[1]) / NORMAL_QUARTILE

        shift = mass = 0.0  # in units of c times the scale
        if scale == 0:
            for i in range(size):
                mass += weights[i] * (deviations[i] == 0)
        else:
            for i in range(size):
                values[i] = (values[i] - centre) / (c * scale)
            for _ in range(_MAX_ITERATIONS):
                mass = pull = 0.0
                for i in range(size):
                    u = values[i] - shift
                    kept = max(1 - u * u, 0.0) ** 2 if bisquare else 1 / max(abs(u), 1.0)
                    mass += weights[i] * kept
                    pull += weights[i] * kept * u
                if abs(pull) * c <= _TOLERANCE * mass:
                    break
                shift += pull / mass
            else:
                converged = False
        found[0, subset] = centre + shift * c * scale
        found[1, subset], found[2, subset] = scale, mass
    return converged
