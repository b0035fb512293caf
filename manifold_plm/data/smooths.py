"""The smooth terms of a model, as positions among the columns of t."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.geometry.combine import product
from manifold_plm.geometry.protocol import Manifold


@dataclass(frozen=True)
class Smooth:
    """One smooth term.

    Attributes
    ----------
    name : str
    manifold : Manifold or None
        None for shrunken level effects.
    columns : tuple of int
        The coordinates of its points; or, without a manifold, the multiplier of random slopes.
    by : int or None
        The column that holds the codes 0, 1, … of a factor, or a number that multiplies the term.
    levels : tuple or None
        The labels behind those codes.
    has_means : bool
        Whether it includes the means of the levels, or the mean coefficient, as no other term does.
    contains : tuple of str
        The terms that are main effects of this one.
    origin : float
        What the multiplier is measured from.
    has_random_curves : bool
        Whether the levels' curves are draws from one prior.
    edf : float or None
        The effective degrees of freedom, if the user fixed them.
    """

    name: str
    manifold: Manifold | None
    columns: tuple[int, ...]
    by: int | None = None
    levels: tuple[Any, ...] | None = None
    has_means: bool = False
    contains: tuple[str, ...] = ()
    origin: float = 0.0
    has_random_curves: bool = False
    edf: float | None = None

    @property
    def is_random(self) -> bool:
        """Whether it holds random intercepts, slopes or curves, and so accepts unseen levels."""
        return self.manifold is None or self.has_random_curves

    @property
    def multiplier_column(self) -> int | None:
        """The column of the number that multiplies a varying coefficient or random slopes."""
        if self.manifold is None:
            return self.columns[0] if self.columns else None
        return self.by if self.varies else None

    @property
    def varies(self) -> bool:
        """Whether it is a coefficient that varies over the manifold."""
        return self.by is not None and self.levels is None

    @property
    def reads(self) -> tuple[int, ...]:
        """All of its columns."""
        return self.columns if self.by is None else (*self.columns, self.by)

    @property
    def space(self) -> Manifold:
        """Where all of its columns live."""
        own = [Line()] * len(self.columns) if self.manifold is None else [self.manifold]
        return product(*own, *([] if self.by is None else [Line()]))

    def multiplier(self, t: Floats) -> Floats:
        """What multiplies a varying coefficient or random slopes, from all the columns of t."""
        return t[:, self.multiplier_column] - self.origin

    def codes(self, t: Floats) -> Integers:
        """Its levels, numbered without those that have none of these rows."""
        declared = t[:, self.by].astype(np.intp)
        return (np.cumsum(np.bincount(declared) > 0) - 1).take(declared)

    def points(self, t: Floats) -> Floats:
        """Its points, from all the columns of t."""
        first, count = min(self.columns, default=0), len(self.columns)
        adjacent = self.columns == tuple(range(first, first + count))
        return t[:, first : first + count] if adjacent else t.take(self.columns, axis=1)


def is_sum(smooths: Sequence[Smooth]) -> bool:
    """Whether a model has anything but a single plain term."""
    return len(smooths) != 1 or smooths[0].by is not None


def side_by_side(smooths: Sequence[Smooth]) -> tuple[Smooth, ...]:
    """Renumber the terms' columns, so that each term's follow those of the last."""
    found, first = [], 0
    for each in smooths:
        last = first + len(each.columns)
        by = None if each.by is None else last
        found.append(replace(each, columns=tuple(range(first, last)), by=by))
        first += len(each.reads)
    return tuple(found)


def joint_space(smooths: Sequence[Smooth]) -> Manifold:
    """Where a whole row of t lives."""
    return product(*(each.space for each in smooths)) if smooths else Line()


@dataclass(frozen=True)
class Line:
    """The real line, on which codes and multipliers ride along with the coordinates."""

    dim: int = 1
    n_coords: int = 1
    injectivity_radius: float = math.inf
    ricci_lower_bound: float = 0.0

    def distance(self, a: Floats, b: Floats) -> Floats:
        return np.abs(a - b)[..., 0]

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.ones_like(self.distance(t, s))

    def embed(self, points: Floats) -> Floats:
        return points
