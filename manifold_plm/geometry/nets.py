"""δ-nets: subsets of the data that come close to every point."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from manifold_plm.arrays import Floats, Integers
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold


def delta_net(manifold: Manifold | str, points: ArrayLike, delta: float) -> Integers:
    """Choose points at least `delta` apart that leave every point closer than `delta` to one.

    The net is greedy, and its size never exceeds `covering_number_bound`. It costs one distance
    from every point for each point chosen.

    Parameters
    ----------
    manifold : Manifold or str
    points : array_like of shape (n, n_coords)
    delta : float

    Returns
    -------
    ndarray
        Row numbers of the chosen points, each the farthest from those before it.
    """
    manifold, points = resolve_manifold(manifold), np.asarray(points, float)
    if points.ndim == 1 and manifold.n_coords == 1:
        points = points[:, None]
    if points.shape[1:] != (manifold.n_coords,) or not len(points) or not np.isfinite(points).all():
        raise InputError(
            f"points must be finite and of shape (n, {manifold.n_coords}); got {points.shape}."
        )
    if not delta > 0:
        raise InputError(f"delta must be positive; got {delta}.")
    chosen = takewhile(lambda step: step[1] >= delta, farthest_first(manifold, points))
    return np.array([row for row, _ in chosen])


def farthest_first(manifold: Manifold, points: Floats) -> Iterator[tuple[int, float]]:
    """Yield each row in turn with its distance from those before it, the farthest first."""
    gaps = np.full(len(points), np.inf)
    for _ in range(len(points)):
        tied = np.flatnonzero(gaps == gaps.max())
        for column in points.T:  # break ties by place, so that the order of rows does not matter
            tied = tied[column[tied] == column[tied].min()]
        row = int(tied[0])
        yield row, float(gaps[row])
        gaps = np.minimum(gaps, manifold.distance(points[row][None], points))
        gaps[row] = 0
