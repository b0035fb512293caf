"""What the terms of a sum have in common with each other, and with the linear part."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.concurvity import Probe
from manifold_plm.data.smooths import Smooth
from manifold_plm.data.ties import is_nested
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.neighbours import Embedding


def related(
    smooths: Sequence[Smooth], t: Floats, names: Sequence[str], x: Floats
) -> tuple[Smooth, ...]:
    """Say which terms hold means or main effects, and refuse two that cannot be told apart."""

    for term in smooths:
        if term.has_random_curves and len(term.levels or ()) == len(t):
            raise InputError(
                f"In {term.name}, each level of by= has one row, which cannot show a curve. Give "
                "by= a factor, or remove random=True for a coefficient that varies."
            )

    def coordinates(term: Smooth) -> set[str]:
        return {names[j] for j in term.columns}

    def by(term: Smooth) -> str | None:
        return None if term.by is None else names[term.by]

    for a, b in combinations(smooths, 2):
        if _alike(a, b, t, coordinates(a) == coordinates(b), by(a) == by(b)):
            raise InputError(
                f"Not identifiable: the terms {a.name} and {b.name} cannot be told apart, as each "
                "is a function of the other's columns. Remove one of them."
            )
    found: list[Smooth] = []
    for term in smooths:
        contains = tuple(
            other.name
            for other in smooths
            if other is not term and other.manifold is not None
            if coordinates(other) <= coordinates(term)
            # Clearing z·b(t) of a smooth in t would leave something that is no multiple of z.
            if by(other) == by(term) or (other.by is None and not term.varies)
        )
        # Far from its origin, z·b(t) is all but a smooth in t. If the model has such a smooth,
        # moving the origin keeps the model and tells the two apart.
        movable = term.varies and any(
            not (other.varies or other.is_random) and coordinates(term) <= coordinates(other)
            for other in smooths
        )
        movable = movable or _has_remote_origin(term, smooths, t)
        origin = float(np.median(t[:, term.multiplier_column])) if movable else 0.0
        earlier = any(other.has_means and by(other) == by(term) for other in found)
        has_means = not (earlier or _means_elsewhere(term, smooths, t, x))
        found.append(replace(term, contains=contains, has_means=has_means, origin=origin))
    return tuple(found)


def _alike(a: Smooth, b: Smooth, t: Floats, same_columns: bool, same_by: bool) -> bool:
    if a.manifold is None or b.manifold is None:
        return a.manifold is b.manifold and same_columns and _has_same_levels(a, b, t)
    if same_columns or not same_by or a.manifold.dim != b.manifold.dim:
        return same_columns and same_by
    # One way is not enough: the season is a function of the date, but no trend is seasonal.
    return _follows(a, b, t) and _follows(b, a, t)


def _follows(a: Smooth, b: Smooth, t: Floats) -> bool:
    assert a.manifold is not None
    space, points = working_form(a.manifold, a.points(t))
    embed = Embedding(space, points)
    probe = Probe(lambda rows: embed(points[rows])[0], embed(points[:1])[0].shape[1], t)
    return bool(probe.smooth_in(b).all())


def _has_same_levels(a: Smooth, b: Smooth, t: Floats) -> bool:
    """Whether the factors of two terms divide the rows alike."""
    first, second = t[:, a.by].astype(int), t[:, b.by].astype(int)
    return is_nested(first, second) and is_nested(second, first)


def _has_random_intercepts(term: Smooth, smooths: Sequence[Smooth], t: Floats) -> bool:
    """Whether one of `smooths` holds random intercepts for the levels of `term`."""
    intercepts = (each for each in smooths if each.manifold is None and not each.columns)
    return any(_has_same_levels(each, term, t) for each in intercepts)


def _has_remote_origin(term: Smooth, smooths: Sequence[Smooth], t: Floats) -> bool:
    """Whether random slopes have intercepts at a zero that is over one range outside the data.

    The two are independent, so such slopes would have to be tiny or else dominate the level means.
    """
    if term.manifold is not None or not term.columns:
        return False
    low, high = np.quantile(t[:, term.multiplier_column], [0.02, 0.98])  # spares sentinel values
    return max(low, -high) > high - low and _has_random_intercepts(term, smooths, t)


def _means_elsewhere(term: Smooth, smooths: Sequence[Smooth], t: Floats, x: Floats) -> bool:
    """Whether the model has the level means, or the mean coefficient, without this term."""
    if term.by is None or term.manifold is None:
        return True
    column = t[:, term.by]
    if term.levels is not None:
        if _has_random_intercepts(term, smooths, t):
            return True
        # If x can express arbitrary level effects, it can express any.
        column = np.random.default_rng(0).normal(size=len(term.levels))[column.astype(int)]
    design = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / np.ptp(x, axis=0)])
    resid = column - design @ np.linalg.lstsq(design, column)[0]
    return bool(np.abs(resid).max() <= 1e-7 * np.ptp(column))
