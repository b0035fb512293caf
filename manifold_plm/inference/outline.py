"""What it takes to draw a term once the rows are gone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.neighbours import Embedding
from manifold_plm.geometry.protocol import Manifold, SearchesOutward, factors_of
from manifold_plm.geometry.rounding import round_points
from manifold_plm.geometry.voronoi import typical_size
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.parts import Part, parts_of

MOST_LEVELS = 10  # of by=; more would have neither colours nor room of their own
OUTLINE_POINTS = 600  # enough to trace a region to a few hundredths of its width
_CANDIDATES = 5_000  # each point of an outline costs a distance to each of these
# A coordinate of a product with this few values acts as a factor: plots have a slice at each.
_MAX_SLICE_COUNT = 8


@dataclass(frozen=True)
class Outline:
    """Where the data of one smooth term lie.

    Attributes
    ----------
    points : ndarray of shape (k, n_coords)
        Points of the term's manifold.
    codes : ndarray of shape (k,)
        The level of each; zero if the term has no factor.
    counts : ndarray
        The rows of each level.
    mean : float
        What the term is centred by.
    """

    points: Floats
    codes: Integers
    counts: Integers
    mean: float

    @property
    def largest(self) -> Integers:
        """The levels that are drawn."""
        largest = np.argsort(-self.counts, kind="stable")[:MOST_LEVELS]
        return np.sort(largest[self.counts[largest] > 0])


def outlines_of(fit: Analysis, thin: bool = True) -> tuple[Outline, ...]:
    """An outline of each term: a few hundred rounded points if `thin`, and else all the rows."""
    parts = parts_of(fit)
    return tuple(_thinned(_whole(p), p.smooth.manifold) if thin else _whole(p) for p in parts)


def spreads(manifold: Manifold, points: Floats) -> Floats:
    """A usual distance between the points in each factor, which puts the factors in one unit."""
    others = np.random.default_rng(0).permutation(len(points))
    gaps = (distance(own, own[others]) for distance, own in _measures(manifold, points))
    return np.array([typical_size(gap) for gap in gaps])


def _measures(manifold: Manifold, points: Floats) -> Iterator[tuple[Any, Floats]]:
    """Each factor's distance and points; or its embedding's, if a distance would take a search."""
    for factor, own in factors_of(manifold):
        space, working = working_form(factor, points[:, own])
        if isinstance(space, SearchesOutward):
            yield lambda a, b: np.linalg.norm(a - b, axis=-1), Embedding(space, working)(working)[0]
        else:
            yield factor.distance, points[:, own]


def _whole(part: Part) -> Outline:
    smooth, t = part.smooth, part.fit.sample.t
    codes = np.zeros(len(t), int) if smooth.levels is None else t[:, smooth.by].astype(int)
    return Outline(smooth.points(t), codes, np.bincount(codes), part.mean)


def _thinned(outline: Outline, manifold: Manifold | None) -> Outline:
    if manifold is None:
        return replace(outline, points=outline.points[:0], codes=outline.codes[:0])
    levels = outline.largest
    count = OUTLINE_POINTS // min(len(levels), 3)
    kept = [_spread_out(manifold, outline.points[outline.codes == code], count) for code in levels]
    points, codes = _round_outline(manifold, np.vstack(kept)), levels.repeat(list(map(len, kept)))
    order = np.lexsort([*points.T, codes])  # the order of the unrounded points would refine them
    return replace(outline, points=points[order], codes=codes[order])


def _round_outline(manifold: Manifold, points: Floats) -> Floats:
    """Round `points`, except for the coordinates that label the slices of a plot."""
    rounded = round_points(manifold, points)
    slice_columns = [
        columns.start
        for factor, columns in factors_of(manifold)
        if factor.n_coords == 1 and len(np.unique(points[:, columns])) <= _MAX_SLICE_COUNT
    ]
    if len(slice_columns) < manifold.n_coords:
        rounded[:, slice_columns] = points[:, slice_columns]
    return rounded


def _spread_out(manifold: Manifold, points: Floats, count: int) -> Floats:
    """Up to `count` of the points, which do not depend on the order of the rows.

    A random third shows where the bulk lies, and the rest fill the widest gaps that it leaves.
    """
    points = points[np.lexsort(points.T)]
    if len(points) <= count:
        return points
    points = np.random.default_rng(0).permutation(points)[:_CANDIDATES]
    units, gaps, chosen = spreads(manifold, points), np.full(len(points), np.inf), list[int]()
    measures = list(zip(_measures(manifold, points), units, strict=True))
    while len(chosen) < count // 3 or (len(chosen) < count and gaps.any()):
        chosen.append(len(chosen) if len(chosen) < count // 3 else int(gaps.argmax()))
        squares = [(apart(own[chosen[-1:]], own) / unit) ** 2 for (apart, own), unit in measures]
        gaps = np.minimum(gaps, np.sqrt(sum(squares)))
    return points[chosen]
