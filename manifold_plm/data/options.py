"""Checks of the settings that all estimators share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from manifold_plm.data.columns import quote
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import Manifold, factors_of

# For a sum, a mapping from the terms' names to theirs; for by=, from the levels' codes.
type Bandwidth = float | tuple[float, ...] | dict[Any, Any] | None


def check_bandwidth(
    bandwidth: Any, manifold: Manifold, is_radius: bool = True
) -> float | tuple[float, ...] | None:
    """Return None, one length, or one for each factor.

    The radius of a kernel must be below the injectivity radius; a length scale need not be.
    """
    if bandwidth is None:
        return None
    factors = [factor for factor, _ in factors_of(manifold)]
    radii = np.atleast_1d(np.asarray(bandwidth, dtype=object))
    if radii.shape not in [(1,), (len(factors),)] or not all(map(_is_positive, radii)):
        each = f", {len(factors)} of them (one for each factor)," if len(factors) > 1 else ""
        raise InputError(
            f"bandwidth must be a positive number{each} or None to choose it, not {bandwidth!r}."
        )
    spaces = [manifold] if len(radii) == 1 else factors
    for position, (radius, space) in enumerate(zip(radii, spaces, strict=True), 1):
        if is_radius and radius >= space.injectivity_radius:
            owner = "the manifold" if len(radii) == 1 else f"factor {position}"
            raise InputError(
                f"bandwidth {radius:g} is not below the injectivity radius of {owner}, "
                f"{space.injectivity_radius:g}. Give a smaller one, or None to choose it."
            )
    return float(radii[0]) if len(radii) == 1 else tuple(map(float, radii))


def check_bandwidths(bandwidth: Any, smooths: Sequence[Smooth]) -> Bandwidth:
    """Check a sum's: a list with an entry for each term, or a mapping from some of their names."""
    names = [term.name for term in smooths]
    if bandwidth is None:
        return None
    if len(smooths) == 1 and not isinstance(bandwidth, dict):
        bandwidth = [bandwidth]
    if isinstance(bandwidth, list | tuple) and len(bandwidth) == len(smooths):
        bandwidth = dict(zip(names, bandwidth, strict=True))
    if not isinstance(bandwidth, dict) or not set(bandwidth) <= set(names):
        raise InputError(
            f"For a sum, bandwidth is a list with an entry (or None) for each of {quote(names)}, "
            f"or a dict by those names, not {bandwidth!r}."
        )
    return {
        term.name: _check_own(bandwidth.get(term.name), term.manifold, term)
        for term in smooths
        if term.manifold is not None
    }


def _check_own(bandwidth: Any, manifold: Manifold, term: Smooth) -> Bandwidth:
    if not isinstance(bandwidth, dict) or term.levels is None:
        return check_bandwidth(bandwidth, manifold, is_radius=False)
    codes = {level: code for code, level in enumerate(term.levels)}
    if unknown := [level for level in bandwidth if level not in codes]:
        raise InputError(
            f"bandwidth: {term.name} has no level {unknown[0]!r}. Choose from {quote(list(codes))}."
        )
    return {
        codes[level]: check_bandwidth(own, manifold, is_radius=False)
        for level, own in bandwidth.items()
    }


def check_jobs(n_jobs: Any) -> int | None:
    """Return None, or a count of threads in joblib's convention."""
    if n_jobs is None:
        return None
    if not _is_integer(n_jobs) or n_jobs == 0:
        raise InputError(f"n_jobs must be a count of threads, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_positive(value: Any) -> bool:
    return (_is_integer(value) or isinstance(value, float | np.floating)) and 0 < value < np.inf
